#include "server/messages_request.h"

#include "base/error.h"
#include "base/json_writer.h"
#include "text/chat_request.h"

namespace tandem::server {
namespace {

using text::Role;

std::string text_of_blocks(const JsonField& content);

// Returns nothing for a block that only Anthropic's own servers can read.
std::optional<std::string> text_of_block(const JsonField& block) {
    const std::string& type = block["type"].string();
    if (type == "text") return block["text"].string();
    if (type == "image") return std::string(text::unsupported_image);
    if (type == "search_result") return text_of_blocks(block["content"]);
    if (type == "tool_reference") return block["tool_name"].string();
    if (type == "document") {
        const JsonField source = block["source"];
        if (source["type"].string() == "text") return source["data"].string();
        return source["type"].string() == "content" ? text_of_blocks(source["content"]) : "[Unsupported Document]";
    }
    if (type == "redacted_thinking" || type.ends_with("_tool_use") || type.ends_with("_tool_result")) return {};
    block["type"].refuse_as_not("a kind of block that this role can hold, such as text");
}

std::vector<JsonField> blocks_of(const JsonField& content) {
    if (content.present() && !content.is_array()) content.refuse_as_not("a string or an array of blocks");
    return content.elements();
}

std::string text_of_blocks(const JsonField& content) {
    if (content.is_string()) return content.string();
    std::string text;
    for (const JsonField& block : blocks_of(content)) append_paragraph(text, text_of_block(block).value_or(""));
    return text;
}

// Claude Code changes this line and the next function's tag with every request, and each would defeat the cache.
std::string without_billing_lines(std::string_view text) {
    std::string kept;
    bool removed = false;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
        text.remove_prefix(line.size());
        if (line.starts_with("x-anthropic-billing-header:")) {
            removed = true;
            if (!line.ends_with('\n') && !kept.empty()) kept.pop_back();
        } else if (!removed || !kept.empty() || line != "\n") {
            kept += line;
        }
    }
    return kept;
}

void remove_token_countdown(std::string& text) {
    constexpr std::string_view open = "<total_tokens>", close = " tokens left</total_tokens>", blank = " \t\r\n";
    const size_t begin = text.rfind(open);
    if (begin == std::string::npos) return;
    const size_t end = text.find_first_of(" <", begin + open.size());
    if (end == std::string::npos || text.compare(end, close.size(), close) != 0) return;
    if (text.find_first_not_of(blank, end + close.size()) != std::string::npos) return;
    text.erase(begin);
    text.erase(text.find_last_not_of(blank) + 1);
}

std::string read_system_text(const JsonField& system) {
    std::string text;
    if (system.is_string()) {
        text = without_billing_lines(system.string());
    } else {
        for (const JsonField& block : blocks_of(system))
            append_paragraph(text, without_billing_lines(text_of_block(block).value_or("")));
    }
    remove_token_countdown(text);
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

void read_turn(const JsonField& message, text::Conversation& conversation) {
    const std::string& role = message["role"].string();
    const JsonField content = message["content"];
    if (role == "user") return read_user_blocks(content, conversation.messages);
    if (role == "assistant") return read_assistant_blocks(content, assistant_turn(conversation));
    if (role != "system") message["role"].refuse_as_not("user, assistant or system");
    if (const std::string text = text_of_blocks(content); !text.empty())
        conversation.messages.push_back({Role::User, "<system-reminder>\n" + text + "\n</system-reminder>"});
}

void read_client_tools(const JsonField& root, text::Conversation& conversation) {
    for (const JsonField& field : root["tools"].elements()) {
        if (field["type"].string_or("custom") != "custom") continue;
        text::Tool& tool = conversation.tools.emplace_back();
        tool.name = field["name"].string();
        tool.strict = flag_of(field["strict"]);
        if (field["description"].present()) tool.description = field["description"].string();
        if (field["input_schema"].present()) tool.parameters = python_json(field["input_schema"].object());
    }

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
    add_system_text(conversation, read_system_text(root["system"]));
    for (const JsonField& message : messages) read_turn(message, conversation);
    // In this protocol a last message of the assistant is the start of the answer.
    conversation.continue_last = !conversation.messages.empty() && conversation.messages.back().role == Role::Assistant;
    read_client_tools(root, conversation);
    conversation.thinking = text::read_thinking(root, root["output_config"]["effort"], defaults);
    for (const JsonField& format : {root["output_format"], root["output_config"]["format"]}) {
        if (!format.present()) continue;
        if (format["type"].string() != "json_schema") format["type"].refuse_as_not("json_schema");
        conversation.response_schema = python_json(format["schema"].object());
    }
    return conversation;
}

}  // namespace tandem::server
