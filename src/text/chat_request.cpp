#include "text/chat_request.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/json_field.h"
#include "base/json_writer.h"
#include "text/chat_format.h"

namespace tandem::text {
namespace {

Role read_role(const JsonField& message) {
    const JsonField field = message["role"];
    const std::string& role = field.string();
    // Only DeepSeek's own developer role carries tools. OpenAI's is a system message.
    if (role == "developer" && message["tools"].present()) return Role::Developer;
    if (role == "latest_reminder") return Role::Reminder;
    if (role == "system" || role == "developer") return Role::System;
    if (role == "user") return Role::User;
    if (role == "assistant") return Role::Assistant;
    if (role == "tool") return Role::Tool;
    field.refuse_as_not("system, developer, user, assistant or tool");
}

std::string read_part(const JsonField& part) {
    const std::string& type = part["type"].string();
    if (type == "text") return part["text"].string();
    if (type == "image_url" || type == "image") return std::string(unsupported_image);
    part["type"].refuse_as_not("text or image_url");
}

std::string read_content(const JsonField& content) {
    if (!content.present() || content.is_string()) return content.string_or("");
    if (!content.is_array()) content.refuse_as_not("a string or an array of parts");
    const std::vector<JsonField> parts = content.elements();
    std::string text;
    for (size_t i = 0; i < parts.size(); ++i) text.append(i > 0 ? "\n\n" : "").append(read_part(parts[i]));
    return text;
}

// Tools, calls and a named tool_choice all have the form {"type": "function", "function": {...}}.
JsonField function_of(const JsonField& wrapper) {
    if (wrapper["type"].string_or("function") != "function") wrapper["type"].refuse_as_not("function");
    return wrapper["function"];
}

ToolCall read_call(const JsonField& call) {
    const JsonField function = function_of(call);
    const JsonField arguments = function["arguments"];
    // The protocol asks for a string, but some clients send the object itself.
    const bool is_text = !arguments.present() || arguments.is_string();
    return {.id = call["id"].string_or(""),
            .name = function["name"].string(),
            .arguments = is_text ? arguments.string_or("{}") : python_json(arguments.object())};
}

Message read_message(const JsonField& field) {
    Message message{.role = read_role(field), .content = read_content(field["content"])};
    if (message.role == Role::Tool) message.call_id = field["tool_call_id"].string_or("");
    if (message.role == Role::Assistant) {
        message.reasoning = field["reasoning_content"].string_or("");
        if (message.reasoning.empty()) message.reasoning = field["reasoning"].string_or("");
        for (const JsonField& call : field["tool_calls"].elements()) message.calls.push_back(read_call(call));
    }
    return message;
}

Tool read_tool(const JsonField& field) {
    const JsonField function = function_of(field);
    Tool tool{.name = function["name"].string()};
    if (function["description"].present()) tool.description = function["description"].string();
    if (function["parameters"].present()) tool.parameters = python_json(function["parameters"].object());
    tool.strict = function["strict"].present() && function["strict"].boolean();
    return tool;
}

Message read_task(const JsonField& task, std::span<const std::string_view> names) {
    if (std::ranges::count(names, task.string()) == 0)
        task.refuse_as_not(fmt::format("{} or {}", fmt::join(names.first(names.size() - 1), ", "), names.back()));
    return {.role = Role::Task, .content = task.string()};
}

void apply_tool_choice(const JsonField& choice, Conversation& conversation) {
    if (!choice.present()) return;
    if (!choice.is_string()) {
        const JsonField name = function_of(choice)["name"];
        const std::string& wanted = name.string();
        std::erase_if(conversation.tools, [&](const Tool& tool) { return tool.name != wanted; });
        if (conversation.tools.empty()) name.refuse_as_not("the name of one of the tools");
        conversation.force_call = true;
    } else if (choice.string() == "required") {
        if (conversation.tools.empty()) refuse("tool_choice is \"required\", but there are no tools");
        conversation.force_call = true;
    } else if (choice.string() == "none") {
        conversation.tools.clear();
    } else if (choice.string() != "auto") {
        choice.refuse_as_not("auto, none, required or a named function");
    }
}

std::optional<std::string> read_response_schema(const JsonField& format) {
    if (!format.present()) return std::nullopt;
    const std::string& type = format["type"].string();
    if (type == "text") return std::nullopt;
    if (type == "json_object") return std::string(json_object_format);
    if (type == "json_schema") return python_json(format["json_schema"]["schema"].object());
    format["type"].refuse_as_not("text, json_object or json_schema");
}

Thinking read_effort(const JsonField& effort) {
    try {
        return thinking_for_effort(effort.string());
    } catch (const InputError&) {
        effort.refuse_as_not(effort_names);
    }
}

bool read_thinking_type(const JsonField& type) {
    if (type.string() == "enabled" || type.string() == "adaptive") return true;
    if (type.string() == "disabled") return false;
    type.refuse_as_not("enabled, adaptive or disabled");
}

}  // namespace

// Later fields override earlier ones: an effort, then other servers' switches, then thinking.type.
Thinking read_thinking(const JsonField& request, const JsonField& own_effort, Thinking thinking) {
    const JsonField template_options = request["chat_template_kwargs"];
    for (const JsonField& effort : {template_options["reasoning_effort"], own_effort}) {
        if (effort.present()) thinking = read_effort(effort);
    }
    for (const JsonField& on : {request["think"], template_options["enable_thinking"], template_options["thinking"]}) {
        if (on.present()) thinking.enabled = on.boolean();
    }
    if (const JsonField type = request["thinking"]["type"]; type.present()) thinking.enabled = read_thinking_type(type);
    return thinking;
}

Conversation read_chat_request(const Json& request, const ChatFormat& format, std::optional<Thinking> defaults) {
    const JsonField root(request);
    const JsonField list = root["messages"];
    if (!list.is_array()) list.refuse_as_not("an array of messages");
    const std::vector<JsonField> messages = list.elements();
    if (messages.empty()) refuse("messages is empty");
    if (root["functions"].present()) refuse("functions is not supported: declare them in tools");

    Conversation conversation;
    const std::span<const std::string_view> tasks = format.traits().tasks;
    const auto declare = [&](const JsonField& tools) {
        for (const JsonField& tool : tools.elements()) conversation.tools.push_back(read_tool(tool));
    };
    declare(root["tools"]);
    for (const JsonField& message : messages) {
        const Role role = conversation.messages.emplace_back(read_message(message)).role;
        if (role == Role::System || role == Role::Developer) declare(message["tools"]);
        if (const JsonField task = message["task"]; task.present() && !tasks.empty())
            conversation.messages.push_back(read_task(task, tasks));
    }
    const JsonField parallel = root["parallel_tool_calls"];
    conversation.parallel_calls = !parallel.present() || parallel.boolean();
    apply_tool_choice(root["tool_choice"], conversation);
    conversation.response_schema = read_response_schema(root["response_format"]);
    conversation.thinking = read_thinking(root, root["reasoning_effort"], defaults.value_or(format.default_thinking()));
    const JsonField prefix = messages.back()["prefix"];
    conversation.continue_last = prefix.present() && prefix.boolean();
    return conversation;
}

}  // namespace tandem::text
