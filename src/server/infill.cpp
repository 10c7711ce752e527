// /infill, which is llama.cpp's fill-in-the-middle.
#include "server/protocols.h"

namespace tandem::server {
namespace {

constexpr int infill_default_limit = 256;

class InfillWriter final : public ReplyWriter {
public:
    InfillWriter(const ServedModel& model, bool streamed) : ReplyWriter("infill-", streamed), model_(model) {}

    void open(int /*prompt_tokens*/) override {}

    void update(const Update& update) override {
        for (const text::ReplyEvent& event : update.events) {
            emit("", JsonObject().add("content", event.text).add("stop", false));
            if (!streams()) content_ += event.text;
        }
    }

    void end(const Ending& ending) override {
        const Usage& usage = ending.usage;
        JsonObject last;
        last.add("id", id())
            .add("content", content_)
            .add("stop", true)
            .add("model", model_.id)
            .add("stop_type", ending.finish == Finish::Length       ? "limit"
                              : ending.finish == Finish::StopString ? "word"
                                                                    : "eos")
            .add("truncated", false)
            .add("tokens_predicted", usage.engine.generated)
            .add("tokens_evaluated", usage.prompt)
            .add("tokens_cached", usage.engine.cached)
            .add("timings", timings_json(usage));
        if (ending.tokens) last.add("tokens", *ending.tokens);
        streams() ? emit("", last) : emit_raw(last.text());
    }

    void close(const Usage& /*total*/) override {}
    void heartbeat() override { emit_raw(": heartbeat\n\n"); }
    void fail(const ApiError& error) override { emit("", error_json(Dialect::OpenAi, error)); }

private:
    const ServedModel& model_;
    std::string content_;
};

}  // namespace

Translation translate_infill(const Json& body, const ServedModel& model) {
    const JsonField root(body);
    Request request = read_request(root, model, std::nullopt, {"n_predict", "max_tokens"});
    if (!root["n_predict"].present() && !root["max_tokens"].present())
        request.job.max_tokens = model.defaults.max_tokens.value_or(infill_default_limit);
    // No model here has tokens that separate files.
    std::string prefix;
    for (const JsonField& file : root["input_extra"].elements()) prefix += file["text"].string() + "\n\n";
    prefix += root["input_prefix"].string() + root["prompt"].string_or("");
    request.prompts = {
        text::infill_prompt(model.tokenizer, prefix, root["input_suffix"].string(), model.max_counted_tokens()).ids};
    auto writer = std::make_unique<InfillWriter>(model, request.streams);
    return {std::move(request), std::move(writer)};
}

}  // namespace tandem::server
