// /v1/messages
#include <nlohmann/json.hpp>

#include "server/messages_request.h"
#include "server/protocols.h"

namespace tandem::server {
namespace {

using Kind = text::ReplyEvent::Kind;

// Clients require a signature on a thinking block, and send it back unread.
constexpr std::string_view thinking_signature = "dGFuZGVt";

const char* stop_reason(Finish finish) {
    switch (finish) {
        case Finish::StopString: return "stop_sequence";
        case Finish::Calls: return "tool_use";
        case Finish::Length: return "max_tokens";
        case Finish::End: break;
    }
    return "end_turn";
}

// Closes the input of a call that was cut off after its last whole value, as Anthropic's SDKs do with a stream.
std::string closed_input(const std::string& text) {
    std::string closers, last_closers = "{}";
    size_t last_whole = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.size(); ++i) {
        const char byte = text[i];
        if (byte == '"') in_string = !in_string;
        if (in_string) {
            i += size_t(byte == '\\');
            continue;
        }
        const bool opens = byte == '{' || byte == '[';
        if (opens) closers.insert(0, 1, byte == '{' ? '}' : ']');
        if (byte == '}' || byte == ']') closers.erase(0, 1);
        if (opens || byte == ',') std::tie(last_whole, last_closers) = std::pair(i + size_t(opens), closers);
    }
    for (const std::string& closed : {text + closers, text.substr(0, last_whole) + last_closers})
        if (try_parse_json(closed)) return closed;
    return "{}";
}

JsonObject message_usage(const Usage& usage) {
    return JsonObject()
        .add("input_tokens", usage.prompt - usage.engine.cached)
        .add("cache_creation_input_tokens", 0)
        .add("cache_read_input_tokens", usage.engine.cached)
        .add("output_tokens", usage.engine.generated);
}

class MessageWriter final : public ReplyWriter {
public:
    MessageWriter(const ServedModel& model, bool streamed) : ReplyWriter("msg_", streamed), model_(model) {}

    // The number of cached tokens is not known yet, so `message_delta` corrects the usage.
    void open(int prompt_tokens) override {
        const JsonObject message = message_json()
                                       .add("stop_reason", std::nullopt)
                                       .add("stop_sequence", std::nullopt)
                                       .add("usage", message_usage({.prompt = prompt_tokens}));
        emit("message_start", typed("message_start").add("message", message));
    }

    void update(const Update& update) override {
        for (const text::ReplyEvent& event : update.events) {
            switch (event.kind) {
                case Kind::Reasoning: add(event, "thinking_delta", "thinking"); break;
                case Kind::Content: add(event, "text_delta", "text"); break;
                case Kind::CallBegin: open_block({Kind::Arguments, new_id("toolu_"), event.text}); break;
                case Kind::Arguments: add(event, "input_json_delta", "partial_json"); break;
                case Kind::CallEnd: close_block(true); break;
            }
        }
    }

    void end(const Ending& ending) override {
        close_block(false);
        const auto with_stop = [&](JsonObject object) {
            return object.add("stop_reason", stop_reason(ending.finish)).add("stop_sequence", ending.stop_string);
        };
        JsonObject last =
            streams() ? typed("message_delta").add("delta", with_stop(JsonObject())) : with_stop(message_json());
        last.add("usage", message_usage(ending.usage)).add("timings", timings_json(ending.usage));
        if (ending.tokens) last.add("tokens", *ending.tokens);
        streams() ? emit("message_delta", last) : emit_raw(last.text());
    }

    void close(const Usage& /*total*/) override { emit("message_stop", typed("message_stop")); }
    void heartbeat() override { emit("ping", typed("ping")); }
    void fail(const ApiError& error) override { emit("error", error_json(Dialect::Anthropic, error)); }

private:
    struct Block {
        Kind kind;
        std::string id{}, name{};  // of a call
        std::string text{};
    };

    static JsonObject typed(std::string_view type) { return JsonObject().add("type", type); }

    static JsonObject block_json(const Block& block) {
        if (block.kind == Kind::Content) return typed("text").add("text", block.text);
        if (block.kind == Kind::Reasoning)
            return typed("thinking")
                .add("thinking", block.text)
                .add("signature", block.text.empty() ? "" : thinking_signature);
        return typed("tool_use")
            .add("id", block.id)
            .add("name", block.name)
            .add("input", RawJson{block.text.empty() ? "{}" : block.text});
    }

    [[nodiscard]] JsonObject message_json() const {
        return typed("message")
            .add("id", id())
            .add("role", "assistant")
            .add("model", model_.id)
            .add("content", content_);
    }

    void emit_of_block(const char* type, const char* key, const JsonObject& value) {
        emit(type, typed(type).add("index", index_).add(key, value));
    }

    void open_block(Block block) {
        close_block(false);
        block_ = std::move(block);
        emit_of_block("content_block_start", "content_block", block_json(*block_));
    }

    void add(const text::ReplyEvent& event, const char* delta_type, const char* key) {
        if (!block_ || block_->kind != event.kind) open_block({event.kind});
        block_->text += event.text;
        emit_of_block("content_block_delta", "delta", typed(delta_type).add(key, event.text));
    }

    void close_block(bool call_ended) {
        if (!block_) return;
        if (block_->kind == Kind::Reasoning)
            emit_of_block("content_block_delta", "delta",
                          typed("signature_delta").add("signature", thinking_signature));
        emit("content_block_stop", typed("content_block_stop").add("index", index_++));
        if (block_->kind == Kind::Arguments && !call_ended) block_->text = closed_input(block_->text);
        content_.push_back(block_json(*block_));
        block_.reset();
    }

    const ServedModel& model_;
    std::optional<Block> block_;
    int index_ = 0;
    std::vector<JsonObject> content_;
};

}  // namespace

Translation translate_message(const Json& body, const ServedModel& model) {
    const JsonField root(body);
    refuse_unless(root["mcp_servers"], {"[]"});
    refuse_unless(root["logprobs"], {"false"});
    Request request = read_request(root, model, read_messages_request(root, model.thinking()), {"max_tokens"});
    request.probes = request.job.max_tokens == 1 && !request.streams;
    auto writer = std::make_unique<MessageWriter>(model, request.streams);
    return {std::move(request), std::move(writer)};
}

}  // namespace tandem::server
