// /v1/chat/completions
#include "base/error.h"
#include "server/choices_writer.h"
#include "server/protocols.h"
#include "text/chat_request.h"

namespace tandem::server {
namespace {

using Kind = text::ReplyEvent::Kind;

class ChatWriter final : public ChoicesWriter {
public:
    ChatWriter(const JsonField& root, const ServedModel& model, bool scores)
        : ChoicesWriter({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, root, model, 1), scores_(scores) {}

    void open(int /*prompt_tokens*/) override { emit_delta(JsonObject().add("role", "assistant").add("content", "")); }

    void update(const Update& update) override {
        if (update.scored && !tokenizer().is_added(update.scored->token))
            (update.part == Update::Part::Reasoning ? reasoning_scores_ : content_scores_)
                .push_back(score_json(*update.scored));
        for (const text::ReplyEvent& event : update.events) add(event);
    }

private:
    void add(const text::ReplyEvent& event) {
        switch (event.kind) {
            case Kind::Reasoning:
                message_.reasoning += event.text;
                return emit_delta(JsonObject().add("reasoning_content", event.text));
            case Kind::Content:
                message_.content += event.text;
                return emit_delta(JsonObject().add("content", event.text));
            case Kind::CallBegin:
                message_.calls.push_back({.id = new_id("call_"), .name = event.text});
                return emit_call(call_json(message_.calls.back()));
            case Kind::Arguments:
                message_.calls.back().arguments += event.text;
                return emit_call(JsonObject().add("function", JsonObject().add("arguments", event.text)));
            case Kind::CallEnd: return;
        }
    }

    void emit_delta(const JsonObject& delta) {
        if (streams()) emit_choice(0, JsonObject().add("delta", delta).add("logprobs", take_scores()));
    }

    void emit_call(JsonObject call) {
        emit_delta(JsonObject().add("tool_calls", std::vector{call.add("index", message_.calls.size() - 1)}));
    }

    static JsonObject call_json(const text::ToolCall& call) {
        return JsonObject()
            .add("id", call.id)
            .add("type", "function")
            .add("function", JsonObject().add("name", call.name).add("arguments", call.arguments));
    }

    [[nodiscard]] JsonObject likelihood_json(const engine::Likelihood& likelihood) const {
        std::vector<int> bytes;
        for (const char byte : tokenizer().bytes(likelihood.token)) bytes.push_back(static_cast<unsigned char>(byte));
        return JsonObject()
            .add("token", token_label(tokenizer(), likelihood.token))
            .add("logprob", likelihood.log_probability)
            .add("bytes", bytes);
    }

    [[nodiscard]] JsonObject score_json(const engine::ScoredToken& scored) const {
        std::vector<JsonObject> alternatives;
        for (const engine::Likelihood& other : scored.alternatives) alternatives.push_back(likelihood_json(other));
        return likelihood_json(scored).add("top_logprobs", alternatives);
    }

    // Returns the log-probabilities of the tokens since the last chunk.
    std::optional<JsonObject> take_scores() {
        if (!scores_) return std::nullopt;
        JsonObject scores = JsonObject().add("content", std::exchange(content_scores_, {}));
        if (!reasoning_scores_.empty()) scores.add("reasoning_content", std::exchange(reasoning_scores_, {}));
        return scores;
    }

    JsonObject last_of(int /*index*/) override {
        if (streams()) return JsonObject().add("delta", JsonObject()).add("logprobs", take_scores());
        const bool only_calls = message_.content.empty() && !message_.calls.empty();
        JsonObject message;
        message.add("role", "assistant").add("content", only_calls ? std::nullopt : std::optional(message_.content));
        if (!message_.reasoning.empty()) message.add("reasoning_content", message_.reasoning);
        std::vector<JsonObject> calls;
        for (const text::ToolCall& call : message_.calls) calls.push_back(call_json(call));
        if (!calls.empty()) message.add("tool_calls", calls);
        return JsonObject().add("message", message).add("logprobs", take_scores());
    }

    bool scores_;
    text::Message message_;
    std::vector<JsonObject> reasoning_scores_, content_scores_;
};

}  // namespace

Translation translate_chat(const Json& body, const ServedModel& model) {
    const JsonField root(body);
    for (const char* name : {"audio", "web_search_options", "function_call"}) refuse_unless(root[name]);
    refuse_unless(root["modalities"], {R"(["text"])"});
    refuse_unless(root["echo"], {"false"});
    Request request =
        read_request(root, model, text::read_chat_request(body, model.tokenizer.chat_format(), model.thinking()),
                     {"max_completion_tokens", "max_tokens", "n_predict"});

    const JsonField top = root["top_logprobs"];
    const int alternatives = top.present() ? int(top.integer(0, engine::max_alternatives)) : 0;
    const bool scores = flag_of(root["logprobs"]);
    if (alternatives > 0 && !scores) refuse("top_logprobs is only allowed with logprobs: true");
    if (scores) request.job.alternatives = alternatives;
    return {std::move(request), std::make_unique<ChatWriter>(root, model, scores)};
}

}  // namespace tandem::server
