// Renders a conversation as Granite's chat template does. The template has no place for earlier tool calls or for a
// response format, so they are written as the content of a turn.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "base/format.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "text/call_history.h"
#include "text/granite/format.h"
#include "text/granite/markup.h"
#include "text/prompt_builder.h"

namespace tandem::text::granite {
namespace {

// Returns the local date as "December 05, 2024". strftime would follow the locale of a program that embeds Tandem.
std::string today() {
    constexpr std::array months{"January", "February", "March",     "April",   "May",      "June",
                                "July",    "August",   "September", "October", "November", "December"};
    const std::time_t now = std::time(nullptr);
    std::tm date{};
    localtime_r(&now, &date);
    return fmt::format("{} {:02}, {}", months.at(date.tm_mon), date.tm_mday, date.tm_year + 1900);
}

// Lays `value` out as the template's tojson(indent=4) does. `line` starts a new line at the value's own depth.
void write_indented(PromptBuilder& out, const Json& value, const std::string& line) {
    if (!value.is_structured() || value.empty()) {
        out.text(python_json(value));
        return;
    }
    const std::string inner = line + "    ";
    std::string_view separator = value.is_object() ? "{" : "[";
    for (auto member = value.begin(); member != value.end(); ++member) {
        out.text(std::exchange(separator, ",")).text(inner);
        if (value.is_object()) out.text(quote_json(member.key())).text(": ");
        write_indented(out, *member, inner);
    }
    out.text(line).text(value.is_object() ? "}" : "]");
}

Json tools_json(const Conversation& conversation) {
    Json list = Json::array();
    for (const Tool& tool : conversation.tools) {
        if (conversation.loaded_tools.contains(tool.name)) continue;
        Json function = Json::object({{"name", tool.name}});
        if (tool.description) function["description"] = *tool.description;
        if (tool.parameters) function["parameters"] = parse_json(*tool.parameters);
        list.push_back(Json::object({{"type", "function"}, {"function", std::move(function)}}));
    }
    return list;
}

// Spells the calls as the model does, so that a reply which is sent back matches the prefix cache.
void write_calls(PromptBuilder& out, const std::vector<ToolCall>& calls) {
    if (calls.empty()) return;
    Json list = Json::array();
    for (const ToolCall& call : calls)
        list.push_back(Json::object({{"arguments", arguments_object(call)}, {"name", call.name}}));
    out.text(markup::call_text).text(python_json(list));
}

void write_response_format(PromptBuilder& out, const std::string& format) {
    const std::string schema = python_json(parse_json(format));
    if (schema == json_object_format) {
        out.text("\n\nReply with a JSON object.");
    } else {
        out.text("\n\nReply with JSON that follows this schema:\n").text(schema);
    }
}

class TurnWriter {
public:
    TurnWriter(const Tokenizer& tokenizer, size_t max_tokens)
        : out_(tokenizer, {markup::role_start, markup::role_end, markup::call_token}, max_tokens),
          eos_(tokenizer.eos()) {}

    Prompt write(const Conversation& conversation) {
        const std::vector<const Message*> messages = in_prompt_order(conversation.messages);
        auto next = messages.begin();
        const bool has_system = next != messages.end() && (*next)->role == Role::System;
        write_system(has_system ? *next++ : nullptr, conversation);
        const std::span turns(next, messages.end());

        const bool continues =
            conversation.continue_last && !messages.empty() && messages.back()->role == Role::Assistant;
        for (const Message* message : turns) {
            out_.start_message();
            write_turn(*message, continues && message == turns.back());
        }
        const bool opens_calls = conversation.force_call && !continues;
        if (!continues) {
            out_.start_message();
            open_turn("assistant").text(opens_calls ? markup::call_text : "");
        }

        Prompt prompt = out_.finish();
        prompt.calls_open = opens_calls;
        find_shared_start(prompt, turns);
        return prompt;
    }

private:
    // Drops tasks, which only V4 has, and sorts each run of tool results into the order of the latest calls.
    static std::vector<const Message*> in_prompt_order(const std::vector<Message>& messages) {
        std::vector<const Message*> ordered;
        for (const Message& message : messages) {
            if (message.role != Role::Task) ordered.push_back(&message);
        }
        CallOrder order;
        for (auto at = ordered.begin(); at != ordered.end();) {
            if ((*at)->role != Role::Tool) {
                if (!(*at)->calls.empty()) order = CallOrder((*at)->calls);
                ++at;
                continue;
            }
            const auto end = std::find_if(at, ordered.end(), [](const Message* m) { return m->role != Role::Tool; });
            order.sort({at, end});
            at = end;
        }
        return ordered;
    }

    static std::string_view role_name(Role role) {
        if (role == Role::User) return "user";
        if (role == Role::Assistant) return "assistant";
        return role == Role::Tool ? "tool" : "system";
    }

    PromptBuilder& open_turn(std::string_view role) {
        return out_.markup(markup::role_start).text(role).markup(markup::role_end);
    }

    void close_turn() { out_.token(eos_).text("\n"); }

    // A conversation's own system message replaces the default one whole, with its sentences about tools.
    void write_system(const Message* own, const Conversation& conversation) {
        open_turn("system");
        if (own != nullptr) {
            out_.text(own->content);
        } else {
            out_.text(markup::system_head).text(today()).text(markup::system_tail);
            out_.markup(conversation.tools.empty() ? markup::without_tools : markup::with_tools);
        }
        if (conversation.response_schema) write_response_format(out_, *conversation.response_schema);
        close_turn();
        if (conversation.tools.empty()) return;
        write_indented(open_turn("tools"), tools_json(conversation), "\n");
        close_turn();
    }

    void write_turn(const Message& message, bool stays_open) {
        write_calls(open_turn(role_name(message.role)).text(message.content), message.calls);
        if (!stays_open) close_turn();
    }

    PromptBuilder out_;
    Token eos_;
};

}  // namespace

Prompt Format::render(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint /*checkpoint*/,
                      size_t max_tokens) const {
    return TurnWriter(tokenizer, max_tokens).write(conversation);
}

}  // namespace tandem::text::granite
