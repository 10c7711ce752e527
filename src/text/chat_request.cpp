#include "text/chat_request.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/json_field.h"
#include "base/json_writer.h"
#include "text/chat_format.h"
#include "text/content_parts.h"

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
    if (type == "text" || type == "input_text" || type == "output_text") return part["text"].string();
    if (type == "refusal") return part["refusal"].string();
    if (std::optional<std::string> text = attachment_text(part)) return std::move(*text);
    part["type"].refuse_as_not("text, image_url or file");
}

void read_content(const JsonField& content, Message& message) {
    if (!content.is_array()) {
        if (content.present() && !content.is_string()) content.refuse_as_not("a string or an array of parts");
        message.content = content.string_or("");
        return;
    }
    int texts = 0;
    for (const JsonField& part : content.elements()) {
        if (const auto reasoning = message.role == Role::Assistant ? reasoning_text(part) : std::nullopt) {
            message.reasoning.append(message.reasoning.empty() || reasoning->empty() ? "" : "\n\n").append(*reasoning);
        } else {
            message.content.append(texts++ > 0 ? "\n\n" : "").append(read_part(part));
        }
    }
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
    Message message{.role = read_role(field)};
    read_content(field["content"], message);
    if (message.role == Role::Tool) message.call_id = field["tool_call_id"].string_or("");
    if (message.role == Role::Assistant) {
        for (const char* name : {"reasoning_content", "reasoning"})
            if (message.reasoning.empty()) message.reasoning = field[name].string_or("");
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

// Clients write a switch as a boolean, an effort, DeepSeek's mode, or an object that holds one of those.
void read_switch(const JsonField& field, Thinking& thinking) {
    if (!field.present()) return;
    if (field.is_object()) {
        if (field["effort"].present()) thinking = read_effort(field["effort"]);
        if (field["enabled"].present()) thinking.enabled = field["enabled"].boolean();
        if (field["type"].present()) thinking.enabled = read_thinking_type(field["type"]);
    } else if (!field.is_string()) {
        thinking.enabled = field.boolean();
    } else if (field.string() == "thinking" || field.string() == "chat") {
        thinking.enabled = field.string() == "thinking";
    } else {
        thinking = read_effort(field);
    }
}

}  // namespace

// Later fields override earlier ones: an effort, then other servers' switches, then thinking.type.
Thinking read_thinking(const JsonField& request, const JsonField& own_effort, Thinking thinking) {
    const JsonField options = request["chat_template_kwargs"];
    for (const JsonField& effort : {options["reasoning_effort"], request["reasoning_effort"]})
        if (effort.present()) thinking = read_effort(effort);
    read_switch(request["reasoning"], thinking);
    if (own_effort.present()) thinking = read_effort(own_effort);
    for (const JsonField& field :
         {request["thinking_mode"], request["enable_thinking"], request["think"], options["thinking_mode"],
          options["enable_thinking"], options["thinking"], request["thinking"]})
        read_switch(field, thinking);
    return thinking;
}

void read_continuation(const JsonField& request, Conversation& conversation) {
    const JsonField continues = request["continue_final_message"], opens = request["add_generation_prompt"];
    if (continues.present()) conversation.continue_last = continues.boolean();
    if (!continues.present() || !continues.boolean()) return;
    if (opens.present() && opens.boolean()) refuse("continue_final_message and add_generation_prompt are both true");
    if (conversation.messages.empty() || conversation.messages.back().role != Role::Assistant)
        refuse("continue_final_message is true, but the last message is not the assistant's");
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
    read_continuation(root, conversation);
    return conversation;
}

}  // namespace tandem::text
