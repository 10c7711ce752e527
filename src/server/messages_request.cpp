#include "server/messages_request.h"

#include <map>
#include <utility>

#include "base/error.h"
#include "base/json_writer.h"
#include "server/client_tools.h"
#include "server/system_text.h"
#include "text/chat_request.h"
#include "text/content_parts.h"

namespace tandem::server {
namespace {

using text::Role;

std::vector<JsonField> blocks_of(const JsonField& content) {
    if (content.present() && !content.is_array()) content.refuse_as_not("a string or an array of blocks");
    return content.elements();
}

class TurnReader {
public:
    // A deferred tool joins the conversation when a block refers to it.
    TurnReader(text::Conversation& conversation, const std::vector<text::Tool>& deferred)
        : conversation_(conversation) {
        for (const text::Tool& tool : deferred) unloaded_[tool.name] = tool;
    }

    void read_system_text(const JsonField& system) {
        if (system.is_string()) return add_system_text(conversation_, stable_system_text(system.string()));
        std::string text;
        for (const JsonField& block : blocks_of(system))
            append_paragraph(text, stable_system_text(text_of_block(block).value_or("")));
        add_system_text(conversation_, text);
    }

    void read_turn(const JsonField& message) {
        const std::string& role = message["role"].string();
        const JsonField content = message["content"];
        if (role == "user") return read_user_blocks(content, conversation_.messages);
        if (role == "assistant") return read_assistant_blocks(content, assistant_turn(conversation_));
        if (role != "system") message["role"].refuse_as_not("user, assistant or system");
        if (const std::string text = text_of_blocks(content); !text.empty())
            conversation_.messages.push_back({Role::User, "<system-reminder>\n" + text + "\n</system-reminder>"});
    }

private:
    // Returns the name if the tool is not deferred, or has been shown already.
    std::string load_tool(const std::string& name) {
        auto found = unloaded_.extract(name);
        if (!found) return name;
        conversation_.loaded_tools.insert(name);
        return loaded_tool_text(conversation_.tools.emplace_back(std::move(found.mapped())));
    }

    // Returns nothing for a block that only Anthropic's own servers can read.
    std::optional<std::string> text_of_block(const JsonField& block) {
        const std::string& type = block["type"].string();
        if (type == "text") return block["text"].string();
        if (type == "search_result") return text_of_blocks(block["content"]);
        if (type == "tool_reference") return load_tool(block["tool_name"].string());
        if (type == "document" && block["source"]["type"].string() == "content")
            return text_of_blocks(block["source"]["content"]);
        if (std::optional<std::string> text = text::attachment_text(block)) return text;
        if (type == "redacted_thinking" || type.ends_with("_tool_use") || type.ends_with("_tool_result")) return {};
        block["type"].refuse_as_not("a kind of block that this role can hold, such as text");
    }

    std::string text_of_blocks(const JsonField& content) {
        if (content.is_string()) return content.string();
        std::string text;
        for (const JsonField& block : blocks_of(content)) append_paragraph(text, text_of_block(block).value_or(""));
        return text;
    }

    void read_user_blocks(const JsonField& content, std::vector<text::Message>& messages) {
        if (content.is_string()) return messages.push_back({Role::User, content.string()});
        const size_t before = messages.size();
        for (const JsonField& block : blocks_of(content)) {
            if (block["type"].string() == "tool_result") {
                messages.push_back({.role = Role::Tool,
                                    .content = text_of_blocks(block["content"]),
                                    .call_id = block["tool_use_id"].string_or("")});
            } else if (std::optional<std::string> text = text_of_block(block)) {
                // Neighbouring blocks of text are one message, and so one turn in every chat format.
                if (messages.size() > before && messages.back().role == Role::User) {
                    messages.back().content.append("\n\n").append(*text);
                } else {
                    messages.push_back({Role::User, std::move(*text)});
                }
            }
        }
        if (messages.size() == before) messages.push_back({Role::User});
    }

    void read_assistant_blocks(const JsonField& content, text::Message& turn) {
        if (content.is_string()) return append_paragraph(turn.content, content.string());
        for (const JsonField& block : blocks_of(content)) {
            const std::string& type = block["type"].string();
            if (type == "thinking") {
                append_paragraph(turn.reasoning, block["thinking"].string_or(""));
            } else if (type == "tool_use") {
                const JsonField input = block["input"];
                turn.calls.push_back({block["id"].string_or(""), block["name"].string(),
                                      input.present() ? python_json(input.value()) : "{}"});
            } else {
                append_paragraph(turn.content, text_of_block(block).value_or(""));
            }
        }
    }

    text::Conversation& conversation_;
    std::map<std::string, text::Tool> unloaded_;
};

// Returns the deferred tools, and declares the others.
std::vector<text::Tool> read_client_tools(const JsonField& root, text::Conversation& conversation) {
    std::vector<text::Tool> deferred;
    bool can_load = true;
    for (const JsonField& field : root["tools"].elements()) {
        const std::string type = field["type"].string_or("custom");
        if (type.starts_with("tool_search_tool")) can_load = false;  // Anthropic's servers would run that search
        if (type != "custom") continue;
        text::Tool& tool = (flag_of(field["defer_loading"]) ? deferred : conversation.tools).emplace_back();
        tool.name = field["name"].string();
        tool.strict = flag_of(field["strict"]);
        if (field["description"].present()) tool.description = field["description"].string();
        if (field["input_schema"].present()) tool.parameters = python_json(field["input_schema"].object());
    }
    const std::string choice = root["tool_choice"]["type"].string_or("auto");
    if (!can_load || choice == "tool" || conversation.tools.empty())
        for (text::Tool& tool : std::exchange(deferred, {})) conversation.tools.push_back(std::move(tool));
    if (conversation.tools.empty() && choice != "none") refuse_hosted_tools(root["tools"]);
    return deferred;
}

void read_messages_tool_choice(const JsonField& root, text::Conversation& conversation) {
    const JsonField choice = root["tool_choice"];
    conversation.parallel_calls = !flag_of(choice["disable_parallel_tool_use"]);
    const std::string type = choice["type"].string_or("auto");
    if (type == "any") return force_call(conversation, std::nullopt);
    if (type == "tool") return force_call(conversation, choice["name"].string());
    if (type == "none") return conversation.tools.clear();
    if (type != "auto") choice["type"].refuse_as_not("auto, any, tool or none");
}

}  // namespace

text::Conversation read_messages_request(const JsonField& root, text::Thinking defaults) {
    const JsonField list = root["messages"];
    if (!list.is_array()) list.refuse_as_not("an array of messages");
    const std::vector<JsonField> messages = list.elements();
    if (messages.empty()) refuse("messages is empty");

    text::Conversation conversation;
    TurnReader reader(conversation, read_client_tools(root, conversation));
    reader.read_system_text(root["system"]);
    for (const JsonField& message : messages) reader.read_turn(message);
    // In this protocol a last message of the assistant is the start of the answer.
    conversation.continue_last = !conversation.messages.empty() && conversation.messages.back().role == Role::Assistant;
    text::read_continuation(root, conversation);
    read_messages_tool_choice(root, conversation);
    conversation.thinking = text::read_thinking(root, root["output_config"]["effort"], defaults);
    for (const JsonField& format : {root["output_format"], root["output_config"]["format"]}) {
        if (!format.present()) continue;
        if (format["type"].string() != "json_schema") format["type"].refuse_as_not("json_schema");
        conversation.response_schema = python_json(format["schema"].object());
    }
    return conversation;
}

}  // namespace tandem::server
