#include "server/responses_request.h"

#include "base/error.h"
#include "base/json_writer.h"
#include "server/client_tools.h"
#include "text/chat_request.h"
#include "text/content_parts.h"

namespace tandem::server {
namespace {

using text::Role;

constexpr const char* search_tool_name = "tool_search";

std::string text_of_part(const JsonField& part) {
    const std::string& type = part["type"].string();
    if (type == "text" || type.ends_with("_text")) return part["text"].string();
    if (type == "refusal") return part["refusal"].string();
    if (std::optional<std::string> text = text::attachment_text(part)) return std::move(*text);
    part["type"].refuse_as_not("input_text, output_text, input_image or input_file");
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

void read_assistant_parts(const JsonField& content, text::Message& turn) {
    if (!content.is_array()) return append_paragraph(turn.content, text_of_parts(content));
    for (const JsonField& part : content.elements()) {
        const std::optional<std::string> reasoning = text::reasoning_text(part);
        reasoning ? append_paragraph(turn.reasoning, *reasoning) : append_paragraph(turn.content, text_of_part(part));
    }
}

void read_message_item(const JsonField& item, text::Conversation& conversation) {
    const std::string& role = item["role"].string();
    if (role == "assistant") return read_assistant_parts(item["content"], assistant_turn(conversation));
    std::string text = text_of_parts(item["content"]);
    if (role != "user" && role != "developer" && role != "system")
        item["role"].refuse_as_not("user, assistant, system or developer");
    conversation.messages.push_back({.role = role == "system" ? Role::System : Role::User,
                                     .content = std::move(text),
                                     .from_developer = role == "developer"});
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

bool runs_on_client(const JsonField& search) { return search["execution"].string_or("server") == "client"; }

void read_declared_tools(const JsonField& list, const std::optional<std::string>& space, std::vector<text::Tool>& tools,
                         DeclaredTools& declared) {
    using enum DeclaredTool::Kind;
    for (const JsonField& field : list.elements()) {
        const std::string type = field["type"].string_or("function");
        if (type == "namespace")
            read_declared_tools(field["tools"], flat_name(space, field["name"].string()), tools, declared);
        const bool searches = type == "tool_search" && runs_on_client(field);
        if (type != "function" && type != "custom" && !searches) continue;
        const std::string name = searches ? search_tool_name : field["name"].string();
        text::Tool& tool = tools.emplace_back();
        tool.name = flat_name(space, name);
        tool.strict = flag_of(field["strict"]);
        if (field["description"].present()) tool.description = field["description"].string();
        if (field["parameters"].present()) tool.parameters = python_json(field["parameters"].object());
        if (type == "custom") tool.parameters = custom_parameters(field);
        declared[tool.name] = {name, space,
                               searches           ? Search
                               : type == "custom" ? Custom
                                                  : Function,
                               flag_of(field["defer_loading"])};
    }
}

// A deferred tool waits for the client's search to load it. Without such a search, it is listed like any other.
void read_request_tools(const JsonField& root, text::Conversation& conversation, DeclaredTools& declared) {
    read_declared_tools(root["tools"], std::nullopt, conversation.tools, declared);
    const auto search = declared.find(search_tool_name);
    if (search == declared.end() || search->second.kind != DeclaredTool::Kind::Search ||
        root["tool_choice"].is_object())
        return;
    std::erase_if(conversation.tools, [&](const text::Tool& tool) { return declared.at(tool.name).deferred; });
    std::erase_if(declared, [](const auto& named) { return named.second.deferred; });
}

// Returns the text that shows the tools of an item, and makes them callable. A search may find a tool again.
std::string load_tools(const JsonField& item, text::Conversation& conversation, DeclaredTools& declared) {
    std::vector<text::Tool> loaded;
    DeclaredTools found;
    read_declared_tools(item["tools"], std::nullopt, loaded, found);
    std::string text;
    for (text::Tool& tool : loaded) {
        append_paragraph(text, loaded_tool_text(tool));
        if (!declared.emplace(tool.name, found.at(tool.name)).second) continue;
        conversation.loaded_tools.insert(tool.name);
        conversation.tools.push_back(std::move(tool));
    }
    return text.empty() ? "No tool was found." : text;
}

void read_item(const JsonField& item, text::Conversation& conversation, DeclaredTools& declared) {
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
    } else if (type == "tool_search_call" && runs_on_client(item)) {
        const JsonField arguments = item["arguments"];
        assistant_turn(conversation)
            .calls.push_back({item["call_id"].string_or(""), search_tool_name,
                              arguments.is_object() ? python_json(arguments.object()) : arguments.string_or("{}")});
    } else if (type == "tool_search_output" && runs_on_client(item)) {
        conversation.messages.push_back({.role = Role::Tool,
                                         .content = load_tools(item, conversation, declared),
                                         .call_id = item["call_id"].string_or("")});
    } else if (type == "additional_tools") {
        std::string text = load_tools(item, conversation, declared);
        conversation.messages.push_back({.role = Role::User, .content = std::move(text), .from_developer = true});
    } else if (!type.ends_with("_call") && !type.ends_with("_output")) {  // those belong to tools that are dropped
        item["type"].refuse_as_not("message, reasoning, or a tool's call or output");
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

text::Conversation read_responses_request(const JsonField& root, const JsonField& input, text::Thinking defaults,
                                          DeclaredTools& declared) {
    text::Conversation conversation;
    add_system_text(conversation, root["instructions"].string_or(""));
    read_request_tools(root, conversation, declared);
    const size_t before = conversation.messages.size();
    for (const JsonField& item : input.elements()) read_item(item, conversation, declared);
    if (conversation.messages.size() == before) refuse("input is empty");
    const JsonField choice = root["tool_choice"];
    if (conversation.tools.empty() && !(choice.is_string() && choice.string() == "none"))
        refuse_hosted_tools(root["tools"]);
    text::read_continuation(root, conversation);
    read_tool_choice(choice, conversation);
    conversation.parallel_calls = flag_of(root["parallel_tool_calls"], true);
    conversation.response_schema = read_text_format(root["text"]["format"]);
    conversation.thinking = text::read_thinking(root, root["reasoning"]["effort"], defaults);
    return conversation;
}

}  // namespace tandem::server
