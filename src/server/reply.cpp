#include "server/reply.h"

namespace tandem::server {
namespace {

double ratio(double amount, double base) { return base > 0 ? amount / base : 0; }

}  // namespace

void Usage::add(const Usage& other) {
    prompt += other.prompt;
    reasoning += other.reasoning;
    engine.cached += other.engine.cached;
    engine.prefilled += other.engine.prefilled;
    engine.generated += other.engine.generated;
    engine.decode_steps += other.engine.decode_steps;
    engine.queue_seconds += other.engine.queue_seconds;
    engine.prefill_seconds += other.engine.prefill_seconds;
    engine.decode_seconds += other.engine.decode_seconds;
    engine.draft.steps += other.engine.draft.steps;
    engine.draft.offered += other.engine.draft.offered;
    engine.draft.accepted += other.engine.draft.accepted;
}

double Usage::decode_rate() const { return ratio(std::max(0, engine.generated - 1), engine.decode_seconds); }

JsonObject timings_json(const Usage& usage) {
    const engine::Outcome& run = usage.engine;
    return JsonObject()
        .add("cache_n", run.cached)
        .add("prompt_n", run.prefilled)
        .add("prompt_ms", run.prefill_seconds * 1e3)
        .add("prompt_per_token_ms", ratio(run.prefill_seconds * 1e3, run.prefilled))
        .add("prompt_per_second", ratio(run.prefilled, run.prefill_seconds))
        .add("predicted_n", run.generated)
        .add("predicted_ms", run.decode_seconds * 1e3)
        .add("predicted_per_token_ms", ratio(1e3, usage.decode_rate()))
        .add("predicted_per_second", usage.decode_rate())
        .add("draft_n", run.draft.offered)
        .add("draft_n_accepted", run.draft.accepted)
        .add("draft_steps", run.draft.steps)
        .add("decode_steps", run.decode_steps)
        .add("queue_ms", run.queue_seconds * 1e3);
}

void ReplyWriter::emit(std::string_view name, const JsonObject& data) {
    if (!streams_) return;
    if (!name.empty()) output_.append("event: ").append(name).append("\n");
    output_.append("data: ").append(data.text()).append("\n\n");
}

}  // namespace tandem::server
