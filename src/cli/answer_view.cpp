#include "cli/answer_view.h"

#include "base/json_writer.h"
#include "cli/terminal.h"

namespace tandem::cli {
namespace {

using engine::Stop;

// Reasoning is part of the answer, so it waits for its reader, and does not go through the log, which may drop text.
void print_reasoning(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

double rate(int tokens, double seconds) { return seconds > 0 ? tokens / seconds : 0; }

// The first token comes from prefill.
double decode_rate(const engine::Generation& generation) {
    return rate(int(generation.tokens.size()) - 1, generation.decode_seconds);
}

struct StopWords {
    std::string_view name, for_reader;
};

StopWords words_for(Stop stop) {
    switch (stop) {
        case Stop::EndToken: return {"end_token", ""};
        case Stop::MaxTokens: return {"max_tokens", "; stopped by --max-tokens"};
        case Stop::ContextFull: return {"context_full", "; stopped by the full context"};
        case Stop::Cancelled: break;
    }
    return {"interrupted", "; interrupted"};
}

JsonObject timings_json(const engine::Generation& generation) {
    const engine::PrefillReport& prefill = generation.prefill;
    return JsonObject()
        .add("reused_tokens", prefill.reused)
        .add("prefill_tokens", prefill.computed)
        .add("prefill_ms", prefill.seconds * 1e3)
        .add("prefill_tok_s", rate(prefill.computed, prefill.seconds))
        .add("decode_steps", generation.decode_steps)
        .add("decode_ms", generation.decode_seconds * 1e3)
        .add("decode_tok_s", decode_rate(generation));
}

}  // namespace

void AnswerView::add(const text::ReplyDelta& delta) {
    whole_.reasoning += delta.reasoning;
    whole_.content += delta.content;
    if (json_) return;
    if (!delta.reasoning.empty()) {
        const std::string shown = (in_reasoning_ ? "" : "[thinking] ") + without_controls(delta.reasoning);
        print_reasoning(is_terminal(stderr) ? "\x1b[2m" + shown + "\x1b[0m" : shown);
        in_reasoning_ = true;
    }
    if (!delta.content.empty()) {
        end_reasoning();
        print(is_terminal(stdout) ? without_controls(delta.content) : delta.content);
    }
}

void AnswerView::end_reasoning() {
    if (in_reasoning_) print_reasoning("\n\n");
    in_reasoning_ = false;
}

void AnswerView::finish(const engine::Generation& generation, size_t prompt_tokens, uint64_t seed,
                        bool at_stop_string) {
    const StopWords stop = at_stop_string ? StopWords{"stop_string", ""} : words_for(generation.stop);
    const engine::DraftReport& draft = generation.draft;
    if (json_) {
        return print(JsonObject()
                         .add("text", whole_.content)
                         .add("reasoning", whole_.reasoning)
                         .add("tokens", generation.tokens)
                         .add("prompt_tokens", prompt_tokens)
                         .add("stop", stop.name)
                         .add("seed", seed)
                         .add("timings", timings_json(generation))
                         .add("draft", JsonObject()
                                           .add("steps", draft.steps)
                                           .add("offered", draft.offered)
                                           .add("accepted", draft.accepted))
                         .text() +
                     "\n");
    }
    end_reasoning();
    if (!whole_.content.empty()) print("\n");
    const engine::PrefillReport& prefill = generation.prefill;
    const std::string drafts =
        draft.offered > 0 ? fmt::format(", {} of {} drafts accepted", draft.accepted, draft.offered) : "";
    log(fmt::format("prompt {} tokens ({} reused), {:.2f} s, {:.1f} tok/s; answer {} tokens, {:.1f} tok/s{}; seed {}{}",
                    prompt_tokens, prefill.reused, prefill.seconds, rate(prefill.computed, prefill.seconds),
                    generation.tokens.size(), decode_rate(generation), drafts, seed, stop.for_reader));
}

}  // namespace tandem::cli
