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
    ChatWriter(const JsonField& root, const ServedModel& model, int choices, bool scores)
        : ChoicesWriter({"chatcmpl-", "chat.completion", "chat.completion.chunk"}, root, model, choices),
          scores_(scores) {
        for (int index = 0; index < choices; ++index) choices_.push_back({index});
    }

    void open(int /*prompt_tokens*/) override {
        for (Choice& choice : choices_) emit_delta(choice, JsonObject().add("role", "assistant").add("content", ""));
    }

    void update(const Update& update) override {
        Choice& choice = choices_[update.choice];
        if (update.scored && !tokenizer().is_added(update.scored->token))
            (update.part == Update::Part::Reasoning ? choice.reasoning_scores : choice.content_scores)
                .push_back(score_json(*update.scored));
        for (const text::ReplyEvent& event : update.events) add(choice, event);
    }

private:
    struct Choice {
        int index;
        text::Message message{};
        std::vector<JsonObject> reasoning_scores{}, content_scores{};  // of the tokens since the last chunk
    };

    void add(Choice& choice, const text::ReplyEvent& event) {
        switch (event.kind) {
            case Kind::Reasoning:
                choice.message.reasoning += event.text;
                return emit_delta(choice, JsonObject().add("reasoning_content", event.text));
            case Kind::Content:
                choice.message.content += event.text;
                return emit_delta(choice, JsonObject().add("content", event.text));
            case Kind::CallBegin:
                choice.message.calls.push_back({.id = new_id("call_"), .name = event.text});
                return emit_call(choice, call_json(choice.message.calls.back()));
            case Kind::Arguments:
                choice.message.calls.back().arguments += event.text;
                return emit_call(choice, JsonObject().add("function", JsonObject().add("arguments", event.text)));
            case Kind::CallEnd: return;
        }
    }

    void emit_delta(Choice& choice, const JsonObject& delta) {
        if (streams()) emit_choice(choice.index, JsonObject().add("delta", delta).add("logprobs", take_scores(choice)));
    }

    void emit_call(Choice& choice, JsonObject call) {
        emit_delta(choice,
                   JsonObject().add("tool_calls", std::vector{call.add("index", choice.message.calls.size() - 1)}));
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

    std::optional<JsonObject> take_scores(Choice& choice) const {
        if (!scores_) return std::nullopt;
        JsonObject scores = JsonObject().add("content", std::exchange(choice.content_scores, {}));
        if (!choice.reasoning_scores.empty())
            scores.add("reasoning_content", std::exchange(choice.reasoning_scores, {}));
        return scores;
    }

    JsonObject last_of(int index) override {
        Choice& choice = choices_[index];
        if (streams()) return JsonObject().add("delta", JsonObject()).add("logprobs", take_scores(choice));
        const bool only_calls = choice.message.content.empty() && !choice.message.calls.empty();
        JsonObject message;
        message.add("role", "assistant")
            .add("content", only_calls ? std::nullopt : std::optional(choice.message.content));
        if (!choice.message.reasoning.empty()) message.add("reasoning_content", choice.message.reasoning);
        std::vector<JsonObject> calls;
        for (const text::ToolCall& call : choice.message.calls) calls.push_back(call_json(call));
        if (!calls.empty()) message.add("tool_calls", calls);
        return JsonObject().add("message", message).add("logprobs", take_scores(choice));
    }

    bool scores_;
    std::vector<Choice> choices_;
};

}  // namespace

Translation translate_chat(const Json& body, const ServedModel& model) {
    const JsonField root(body);
    for (const char* name : {"audio", "web_search_options", "function_call"}) refuse_unless(root[name]);
    refuse_unless(root["modalities"], {R"(["text"])"});
    refuse_unless(root["echo"], {"false"});
    Request request =
        read_request(root, model, text::read_chat_request(body, model.tokenizer.chat_format(), model.thinking()),
                     {"max_completion_tokens", "max_tokens", "n_predict"}, read_choices(root));

    const JsonField top = root["top_logprobs"];
    const int alternatives = top.present() ? int(top.integer(0, engine::max_alternatives)) : 0;
    const bool scores = flag_of(root["logprobs"]);
    if (alternatives > 0 && !scores) refuse("top_logprobs is only allowed with logprobs: true");
    if (scores) request.job.alternatives = alternatives;
    auto writer = std::make_unique<ChatWriter>(root, model, request.choices, scores);
    return {std::move(request), std::move(writer)};
}

}  // namespace tandem::server
