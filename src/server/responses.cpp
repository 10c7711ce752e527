// /v1/responses
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/protocols.h"
#include "server/responses_request.h"

namespace tandem::server {
namespace {

using Kind = text::ReplyEvent::Kind;
using ToolKind = DeclaredTool::Kind;
using JsonList = std::vector<JsonObject>;

JsonObject response_usage(const Usage& usage) {
    return JsonObject()
        .add("input_tokens", usage.prompt)
        .add("input_tokens_details",
             JsonObject().add("cached_tokens", usage.engine.cached).add("cache_write_tokens", 0))
        .add("output_tokens", usage.engine.generated)
        .add("output_tokens_details", JsonObject().add("reasoning_tokens", usage.reasoning))
        .add("total_tokens", usage.prompt + usage.engine.generated);
}

// A model may misname the only parameter.
std::string custom_input(const std::string& arguments) {
    try {
        const Json object = parse_json(arguments);
        const auto input = object.size() == 1 ? object.begin() : object.find("input");
        if (input != object.end() && input->is_string()) return input->get<std::string>();
    } catch (const InputError&) {
        return "";  // the call was cut off
    }
    return arguments;
}

// The fields that every response object repeats.
JsonObject response_settings(const JsonField& root, const Request& request, const ServedModel& model, bool stored) {
    const auto as_sent = [&](const char* name, const char* if_absent) {
        return RawJson{root[name].present() ? python_json(root[name].value()) : if_absent};
    };
    return JsonObject()
        .add("object", "response")
        .add("created_at", unix_time())
        .add("model", model.id)
        .add("tools", as_sent("tools", "[]"))
        .add("tool_choice", as_sent("tool_choice", "\"auto\""))
        .add("parallel_tool_calls", request.conversation->parallel_calls)
        .add("temperature", request.job.sampling.temperature)
        .add("top_p", request.job.sampling.top_p)
        .add("max_output_tokens", as_sent("max_output_tokens", "null"))
        .add("metadata", as_sent("metadata", "{}"))
        .add("previous_response_id", as_sent("previous_response_id", "null"))
        .add("store", stored);
}

class ResponseWriter final : public ReplyWriter {
public:
    // `store` is null for a response that is not kept.
    ResponseWriter(JsonObject settings, DeclaredTools tools, bool streamed, ResponseStore* store, std::string input)
        : ReplyWriter("resp_", streamed),
          settings_(std::move(settings)),
          tools_(std::move(tools)),
          store_(store),
          input_(std::move(input)) {}

    void open(int /*prompt_tokens*/) override {
        emit_event("created", JsonObject().add("response", response_json("in_progress")));
        heartbeat();
    }

    void update(const Update& update) override {
        for (const text::ReplyEvent& event : update.events) {
            if (event.kind == Kind::CallBegin) {
                open_call(event.text);
            } else if (event.kind == Kind::CallEnd) {
                close_item(true);
            } else {
                add(event);
            }
        }
    }

    void end(const Ending& ending) override {
        const bool cut = ending.finish == Finish::Length;
        close_item(!cut);
        const char* status = cut ? "incomplete" : "completed";
        JsonObject response = response_json(status);
        response.add("error", std::nullopt)
            .add("incomplete_details",
                 cut ? std::optional(JsonObject().add("reason", "max_output_tokens")) : std::nullopt)
            .add("usage", response_usage(ending.usage))
            .add("timings", timings_json(ending.usage));
        if (ending.tokens) response.add("tokens", *ending.tokens);
        if (store_ != nullptr) store_->add({id(), std::move(input_), response.text(), item_ids_});
        streams() ? emit_event(status, JsonObject().add("response", response)) : emit_raw(response.text());
    }

    void close(const Usage& /*total*/) override {}

    // An SSE comment would not reset Codex's idle timer.
    void heartbeat() override { emit_event("in_progress", JsonObject().add("response", response_json("in_progress"))); }

    void fail(const ApiError& error) override {
        const JsonObject cause =
            JsonObject().add("code", error.code.value_or("server_error")).add("message", error.what());
        emit_event("failed", JsonObject().add("response", response_json("failed").add("error", cause)));
    }

    // Codex compacts its history only if it finds this error code in a stream.
    [[nodiscard]] bool streams_refusal(const ApiError& error) const override {
        return streams() && error.code == "context_length_exceeded";
    }

private:
    struct Item {
        Kind kind;  // Arguments for a call
        std::string id;
        std::string call_id{};
        DeclaredTool tool{};
        std::string text{};
    };

    [[nodiscard]] JsonObject response_json(const char* status) const {
        return JsonObject(settings_).add("id", id()).add("status", status).add("output", items_);
    }

    [[nodiscard]] JsonObject part_json() const {
        if (item_->kind == Kind::Reasoning) return JsonObject().add("type", "reasoning_text").add("text", item_->text);
        return JsonObject().add("type", "output_text").add("text", item_->text).add("annotations", JsonList());
    }

    [[nodiscard]] JsonObject item_json(const char* status) const {
        const Item& item = *item_;
        JsonObject json = JsonObject().add("id", item.id).add("status", status);
        if (item.tool.kind == ToolKind::Search)
            return json.add("type", "tool_search_call")
                .add("call_id", item.call_id)
                .add("execution", "client")
                .add("arguments", RawJson{try_parse_json(item.text) ? item.text : "{}"});
        if (item.kind == Kind::Arguments) {
            json.add("call_id", item.call_id).add("name", item.tool.name);
            if (item.tool.space) json.add("namespace", *item.tool.space);
            return item.tool.kind == ToolKind::Custom
                       ? json.add("type", "custom_tool_call").add("input", custom_input(item.text))
                       : json.add("type", "function_call").add("arguments", item.text);
        }
        json.add("content", item.text.empty() ? JsonList() : JsonList{part_json()});
        return item.kind == Kind::Reasoning ? json.add("type", "reasoning").add("summary", JsonList())
                                            : json.add("type", "message").add("role", "assistant");
    }

    void emit_event(const std::string& name, JsonObject data) {
        const std::string type = "response." + name;
        emit(type, data.add("type", type).add("sequence_number", sequence_++));
    }

    void emit_item(const char* name, const JsonObject& item) {
        emit_event(name, JsonObject().add("output_index", items_.size()).add("item", item));
    }

    template <class Value>
    void emit_of_item(const std::string& name, const char* key, const Value& value) {
        JsonObject data = JsonObject().add("item_id", item_->id).add("output_index", items_.size()).add(key, value);
        if (item_->kind != Kind::Arguments) data.add("content_index", 0);
        if (name.starts_with("output_text")) data.add("logprobs", JsonList());
        emit_event(name, data);
    }

    [[nodiscard]] std::string event_stem() const {
        if (item_->kind != Kind::Arguments) return item_->kind == Kind::Reasoning ? "reasoning_text" : "output_text";
        return item_->tool.kind == ToolKind::Custom ? "custom_tool_call_input" : "function_call_arguments";
    }

    void open_item(Item item) {
        if (item_) close_item(item_->kind != Kind::Arguments);
        item_ = std::move(item);
        emit_item("output_item.added", item_json("in_progress"));
        if (item_->kind != Kind::Arguments) emit_of_item("content_part.added", "part", part_json());
    }

    void open_call(const std::string& name) {
        const auto declared = tools_.find(name);
        const DeclaredTool tool = declared == tools_.end() ? DeclaredTool{name} : declared->second;
        open_item({Kind::Arguments, new_id(tool.kind == ToolKind::Custom ? "ctc_" : "fc_"), new_id("call_"), tool});
    }

    void add(const text::ReplyEvent& event) {
        if (!item_ || item_->kind != event.kind)
            open_item({event.kind, new_id(event.kind == Kind::Reasoning ? "rs_" : "msg_")});
        item_->text += event.text;
        if (item_->tool.kind == ToolKind::Function) emit_of_item(event_stem() + ".delta", "delta", event.text);
    }

    // Codex runs every call that is `done`, so one that was cut off appears only in the final response.
    void close_item(bool whole) {
        if (!item_) return;
        const JsonObject json = item_json(whole ? "completed" : "incomplete");
        const std::string done = event_stem() + ".done";
        if (item_->kind != Kind::Arguments) {
            emit_of_item(done, "text", item_->text);
            emit_of_item("content_part.done", "part", part_json());
        } else if (whole && item_->tool.kind == ToolKind::Custom) {
            const std::string input = custom_input(item_->text);
            emit_of_item(event_stem() + ".delta", "delta", input);
            emit_of_item(done, "input", input);
        } else if (whole && item_->tool.kind == ToolKind::Function) {
            emit_of_item(done, "arguments", item_->text);
        }
        if (whole || item_->kind != Kind::Arguments) emit_item("output_item.done", json);
        items_.push_back(json);
        item_ids_.push_back(item_->id);
        item_.reset();
    }

    JsonObject settings_;
    DeclaredTools tools_;
    ResponseStore* store_;
    std::string input_;
    JsonList items_;
    std::vector<std::string> item_ids_;
    std::optional<Item> item_;
    int sequence_ = 0;
};

}  // namespace

Translation translate_response(ResponseStore& store, const Json& body, const ServedModel& model) {
    const JsonField root(body);
    for (const char* name : {"conversation", "prompt"})
        if (root[name].present())
            refuse("{} is not supported: use previous_response_id, or send the whole history", name);
    refuse_unless(root["background"], {"false"});
    refuse_unless(root["top_logprobs"], {"0"});
    Json whole;
    whole["input"] = store.whole_input(root);
    DeclaredTools tools;
    Request request =
        read_request(root, model, read_responses_request(root, JsonField(whole)["input"], model.thinking(), tools),
                     {"max_output_tokens"});
    const bool stored = flag_of(root["store"], request.job.uses_cache);
    auto writer = std::make_unique<ResponseWriter>(response_settings(root, request, model, stored), std::move(tools),
                                                   request.streams, stored ? &store : nullptr,
                                                   stored ? python_json(whole["input"]) : "");
    return {std::move(request), std::move(writer)};
}

}  // namespace tandem::server
