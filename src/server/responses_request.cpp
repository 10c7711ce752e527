#include "server/responses_request.h"

#include "base/error.h"
#include "base/json_writer.h"
#include "text/chat_request.h"

namespace tandem::server {
namespace {

using text::Role;

std::string text_of_part(const JsonField& part) {
    const std::string& type = part["type"].string();
    if (type == "text" || type.ends_with("_text")) return part["text"].string();
    if (type == "refusal") return part["refusal"].string();
    if (type == "input_image") return std::string(text::unsupported_image);
    part["type"].refuse_as_not("input_text, output_text or input_image");
}

std::string text_of_parts(const JsonField& content) {
    if (content.is_string()) return content.string();
    if (content.present() && !content.is_array()) content.refuse_as_not("a string or an array of parts");
    std::string text;
    for (const JsonField& part : content.elements()) append_paragraph(text, text_of_part(part));
    return text;
}

std::string flat_name(const std::optional<std::string>& space, const std::string& name) {
    return space ? *space + "__" + name : name;
}

std::string flat_name(const JsonField& item) {
    const JsonField space = item["namespace"];
    return flat_name(space.present() ? std::optional(space.string()) : std::nullopt, item["name"].string());
}

void read_message_item(const JsonField& item, text::Conversation& conversation) {
    const std::string& role = item["role"].string();
    std::string text = text_of_parts(item["content"]);
    if (role == "assistant") return append_paragraph(assistant_turn(conversation).content, text);
    if (role != "user" && role != "developer" && role != "system")
        item["role"].refuse_as_not("user, assistant, system or developer");
    conversation.messages.push_back({.role = role == "system" ? Role::System : Role::User,
                                     .content = std::move(text),
                                     .from_developer = role == "developer"});
}

void read_item(const JsonField& item, text::Conversation& conversation) {
    const std::string type = item["type"].string_or("message");
    if (type == "message") {
        read_message_item(item, conversation);
    } else if (type == "reasoning") {
        const std::string text = text_of_parts(item["content"]);
        append_paragraph(assistant_turn(conversation).reasoning, text.empty() ? text_of_parts(item["summary"]) : text);
    } else if (type == "function_call" || type == "custom_tool_call") {
        const std::string arguments = type == "function_call"
                                          ? item["arguments"].string_or("{}")
                                          : JsonObject().add("input", item["input"].string()).text();
        assistant_turn(conversation).calls.push_back({item["call_id"].string_or(""), flat_name(item), arguments});
    } else if (type == "function_call_output" || type == "custom_tool_call_output") {
        conversation.messages.push_back(
            {.role = Role::Tool, .content = text_of_parts(item["output"]), .call_id = item["call_id"].string_or("")});
    } else if (!type.ends_with("_call") && !type.ends_with("_output")) {  // those belong to tools that are dropped
        item["type"].refuse_as_not("message, reasoning, or a tool's call or output");
    }
}

// The grammar of a custom tool is shown to the model, and not enforced.
std::string custom_parameters(const JsonField& tool) {
    JsonObject input = JsonObject().add("type", "string");
    if (const JsonField grammar = tool["format"]["definition"]; grammar.present())
        input.add("description", "Text that follows this grammar:\n" + grammar.string());
    return JsonObject()
        .add("type", "object")
        .add("properties", JsonObject().add("input", input))
        .add("required", std::vector<std::string>{"input"})
        .text();
}

void read_declared_tools(const JsonField& list, const std::optional<std::string>& space, std::vector<text::Tool>& tools,
                         DeclaredTools& declared) {
    for (const JsonField& field : list.elements()) {
        const std::string type = field["type"].string_or("function");
        if (type == "namespace")
            read_declared_tools(field["tools"], flat_name(space, field["name"].string()), tools, declared);
        if (type != "function" && type != "custom") continue;
        text::Tool& tool = tools.emplace_back();
        tool.name = flat_name(space, field["name"].string());
        tool.strict = flag_of(field["strict"]);
        if (field["description"].present()) tool.description = field["description"].string();
        if (field["parameters"].present()) tool.parameters = python_json(field["parameters"].object());
        if (type == "custom") tool.parameters = custom_parameters(field);
        declared[tool.name] = {field["name"].string(), space, type == "custom"};
    }
}

void read_tool_choice(const JsonField& choice, text::Conversation& conversation) {
    if (choice.is_object()) {
        const std::string& type = choice["type"].string();
        if (type != "function" && type != "custom") choice["type"].refuse_as_not("function or custom");
        return force_call(conversation, flat_name(choice));
    }
    const std::string mode = choice.string_or("auto");
    if (mode == "required") return force_call(conversation, std::nullopt);
    if (mode == "none") return conversation.tools.clear();
    if (mode != "auto") choice.refuse_as_not("auto, none, required or a named tool");
}

std::optional<std::string> read_text_format(const JsonField& format) {
    const std::string type = format["type"].string_or("text");
    if (type == "text") return std::nullopt;
    if (type == "json_object") return JsonObject().add("type", type).text();
    if (type != "json_schema") format["type"].refuse_as_not("text, json_object or json_schema");
    return python_json(format["schema"].object());
}

}  // namespace

text::Conversation read_responses_request(const JsonField& root, text::Thinking defaults, DeclaredTools& declared) {
    text::Conversation conversation;
    add_system_text(conversation, root["instructions"].string_or(""));
    const JsonField input = root["input"];
    if (input.is_string()) {
        conversation.messages.push_back({Role::User, input.string()});
    } else {
        if (!input.is_array()) input.refuse_as_not("a string or an array of items");
        const size_t before = conversation.messages.size();
        for (const JsonField& item : input.elements()) read_item(item, conversation);
        if (conversation.messages.size() == before) refuse("input is empty");
    }
    read_declared_tools(root["tools"], std::nullopt, conversation.tools, declared);
    read_tool_choice(root["tool_choice"], conversation);
    conversation.parallel_calls = flag_of(root["parallel_tool_calls"], true);
    conversation.response_schema = read_text_format(root["text"]["format"]);
    conversation.thinking = text::read_thinking(root, root["reasoning"]["effort"], defaults);
    return conversation;
}

}  // namespace tandem::server
