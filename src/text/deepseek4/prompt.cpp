// Renders a conversation as DeepSeek's own encoder does.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>

#include "base/json.h"
#include "base/json_writer.h"
#include "text/call_history.h"
#include "text/deepseek4/format.h"
#include "text/deepseek4/markup.h"
#include "text/prompt_builder.h"

namespace tandem::text::deepseek4 {
namespace {

using Messages = std::span<const Message* const>;

constexpr std::string_view blank_line = "\n\n";

std::string_view effort_prefix(Thinking thinking, Checkpoint checkpoint) {
    if (!thinking.enabled || thinking.effort == Effort::Low) return {};
    if (checkpoint == Checkpoint::Preview) return thinking.effort == Effort::Max ? markup::absolute_effort : "";
    return thinking.effort == Effort::Max ? markup::beyond_effort : markup::absolute_effort;
}

std::string function_json(const Tool& tool) {
    std::string json = "{\"name\": " + quote_json(tool.name);
    if (tool.description) json += ", \"description\": " + quote_json(*tool.description);
    if (tool.parameters) json += ", \"parameters\": " + python_json(parse_json(*tool.parameters));
    return json + "}";
}

void write_tools(PromptBuilder& out, const std::vector<Tool>& tools) {
    if (tools.empty()) return;
    out.text(blank_line).markup(markup::tools_head);
    for (size_t i = 0; i < tools.size(); ++i) out.text(i > 0 ? "\n" : "").text(function_json(tools[i]));
    out.markup(markup::tools_tail);
}

void write_system(PromptBuilder& out, Messages system, const Conversation& conversation, bool with_tools) {
    for (size_t i = 0; i < system.size(); ++i) out.text(i > 0 ? blank_line : "").text(system[i]->content);
    if (with_tools) write_tools(out, conversation.tools);
    if (conversation.response_schema) {
        out.text(blank_line)
            .markup(markup::response_format_head)
            .text(python_json(parse_json(*conversation.response_schema)));
    }
}

std::vector<const Message*> results_in_call_order(Messages turn, const CallOrder& order) {
    std::vector<const Message*> results;
    for (const Message* message : turn) {
        if (message->role == Role::Tool) results.push_back(message);
    }
    order.sort(results);
    return results;
}

// A system message here becomes user text, because moving it to the front would change the start of a cached prompt.
void write_user_turn(PromptBuilder& out, Messages turn, const CallOrder& order, const Message* tools_carrier,
                     const std::vector<Tool>& tools) {
    const std::vector<const Message*> results = results_in_call_order(turn, order);
    auto next_result = results.begin();
    bool open = false;
    for (const Message* message : turn) {
        if (message->role == Role::Task) continue;
        out.start_message();
        if (message->role == Role::Reminder) {
            out.token(markup::reminder_token);
        } else {
            out.markup(open && message->role != Role::Developer ? blank_line : markup::user_token);
        }
        if (message->role == Role::Tool) {
            out.markup(markup::result_open).text((*next_result++)->content).markup(markup::result_close);
        } else {
            out.text(message->content);
        }
        if (message == tools_carrier) write_tools(out, tools);
        open = message->role != Role::Reminder && message->role != Role::Developer;
    }
}

// A task stands in for the opening of the assistant's turn. Returns false if `turn` does not end in one.
bool write_task(PromptBuilder& out, Messages turn, bool thinking) {
    if (turn.empty() || turn.back()->role != Role::Task) return false;
    const std::string& task = turn.back()->content;
    if (task == "action")
        out.markup(markup::assistant_token).markup(thinking ? markup::think_open : markup::think_close);
    out.token("<｜" + task + "｜>");
    return true;
}

void write_call(PromptBuilder& out, const ToolCall& call) {
    out.markup(markup::invoke_start).text(" name=\"").text(call.name).text("\">\n");
    const Json arguments = arguments_object(call);
    for (const auto& [name, value] : arguments.get_ref<const Json::object_t&>()) {
        out.markup(markup::parameter_start).text(" name=\"").text(name);
        if (value.is_string()) {
            out.text(R"(" string="true">)").text(value.get_ref<const std::string&>());
        } else {
            out.text(R"(" string="false">)").text(python_json(value));
        }
        out.markup(markup::parameter_close).text("\n");
    }
    if (arguments.empty()) out.text("\n");
    out.markup(markup::invoke_close).text("\n");
}

PromptBuilder& open_calls(PromptBuilder& out) { return out.text(blank_line).markup(markup::calls_open).text("\n"); }

void write_reasoning(PromptBuilder& out, const Message& message, bool kept) {
    out.markup(markup::assistant_token);
    if (kept) out.markup(markup::think_open).text(message.reasoning);
    out.markup(markup::think_close);
}

void write_answer(PromptBuilder& out, const Message& message) {
    out.text(message.content);
    if (message.calls.empty()) return;
    open_calls(out);
    for (const ToolCall& call : message.calls) write_call(out, call);
    out.markup(markup::calls_close);
}

Prompt open_reply(PromptBuilder& out, const Conversation& conversation) {
    const bool thinking = conversation.thinking.enabled;
    out.markup(markup::assistant_token).markup(thinking ? markup::think_open : markup::think_close);
    if (conversation.force_call && !thinking) open_calls(out);
    Prompt prompt = out.finish();
    prompt.reasoning_open = thinking;
    prompt.calls_open = conversation.force_call && !thinking;
    if (conversation.force_call && thinking) prompt.after_reasoning = open_calls(out).finish().ids;
    return prompt;
}

// Removes and returns the messages before the first that does not satisfy `belongs`.
template <class Belongs>
Messages take_while(Messages& messages, Belongs belongs) {
    const Messages taken(messages.begin(), std::ranges::find_if_not(messages, belongs, &Message::role));
    messages = messages.subspan(taken.size());
    return taken;
}

Prompt write_turns(PromptBuilder& out, Messages rest, const Conversation& conversation, const Message* tools_carrier,
                   Token eos) {
    const bool thinking = conversation.thinking.enabled;
    CallOrder order;
    while (true) {
        const Messages turn = take_while(rest, [](Role role) { return role != Role::Assistant; });
        write_user_turn(out, turn, order, tools_carrier, conversation.tools);
        const bool has_task = write_task(out.start_message(), turn, thinking);
        if (rest.empty()) return has_task ? out.finish() : open_reply(out, conversation);

        const Message& assistant = *rest.front();
        rest = rest.subspan(1);
        const bool is_last = rest.empty();
        if (!has_task) write_reasoning(out, assistant, thinking && (is_last || !conversation.tools.empty()));
        write_answer(out, assistant);
        if (!is_last || !conversation.continue_last) out.token(eos);
        if (is_last) return out.finish();
        if (!assistant.calls.empty()) order = CallOrder(assistant.calls);
    }
}

}  // namespace

Prompt Format::render(const Tokenizer& tokenizer, const Conversation& conversation, Checkpoint checkpoint,
                      size_t max_tokens) const {
    std::vector<const Message*> kept;
    const Message* tools_carrier = nullptr;
    for (const Message& message : conversation.messages) {
        if (message.role != Role::System || !message.content.empty()) kept.push_back(&message);
        if (message.role == Role::Developer && tools_carrier == nullptr) tools_carrier = &message;
    }
    Messages rest = kept;

    PromptBuilder out(
        tokenizer,
        {markup::user_token, markup::assistant_token, markup::think_open, markup::think_close, markup::dsml_token},
        max_tokens);
    out.token(tokenizer.bos()).markup(effort_prefix(conversation.thinking, checkpoint));
    const Messages system = take_while(rest, [](Role role) { return role == Role::System; });
    write_system(out, system, conversation, tools_carrier == nullptr);

    Prompt prompt = write_turns(out, rest, conversation, tools_carrier, tokenizer.eos());
    find_shared_start(prompt, rest);
    return prompt;
}

}  // namespace tandem::text::deepseek4
