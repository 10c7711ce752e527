// Renders a conversation as DeepSeek's own encoder does.
#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <span>
#include <utility>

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

// A prompt in the making, and what its model spells differently.
struct Writer : PromptBuilder {
    Model model;
    const markup::CallTags& tags;
};

std::string_view v4_effort_prefix(Thinking thinking, Checkpoint checkpoint) {
    if (!thinking.enabled || thinking.effort == Effort::Low) return {};
    if (checkpoint == Checkpoint::Preview) return thinking.effort == Effort::Max ? markup::absolute_effort : "";
    return thinking.effort == Effort::Max ? markup::beyond_effort : markup::absolute_effort;
}

std::string v41_effort_prefix(Thinking thinking) {
    if (!thinking.enabled) return {};
    return fmt::format(markup::numbered_effort, thinking.effort == Effort::Low    ? 50
                                                : thinking.effort == Effort::High ? 75
                                                                                  : 100);
}

std::string function_json(const Tool& tool, Model model) {
    std::string json = "{\"name\": " + quote_json(tool.name);
    if (tool.description || model == Model::V41)
        json += ", \"description\": " + quote_json(tool.description.value_or(""));
    if (tool.parameters || model == Model::V41)
        json += ", \"parameters\": " + python_json(parse_json(tool.parameters.value_or("{}")));
    return json + "}";
}

void write_tools(Writer& out, const Conversation& conversation) {
    if (conversation.tools.empty()) return;
    const markup::CallTags& tags = out.tags;
    out.text(blank_line)
        .markup(fmt::format(markup::tools_head, tags.calls_open, tags.calls_close, tags.invoke_start, tags.invoke_close,
                            tags.parameter_start, tags.parameter_close));
    std::string_view separator;
    for (const Tool& tool : conversation.tools)
        if (!conversation.loaded_tools.contains(tool.name))
            out.text(std::exchange(separator, "\n")).text(function_json(tool, out.model));
    out.markup(markup::tools_tail);
}

void write_system(Writer& out, Messages system, const Conversation& conversation, bool with_tools) {
    for (size_t i = 0; i < system.size(); ++i) out.text(i > 0 ? blank_line : "").text(system[i]->content);
    if (with_tools) write_tools(out, conversation);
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

bool instructs(Role role) { return role == Role::System || role == Role::Developer; }

// In V4 a system message here becomes user text, because moving it to the front would change the start of a cached
// prompt.
void write_user_turn(Writer& out, Messages turn, const CallOrder& order, const Message* tools_carrier,
                     const Conversation& conversation) {
    const std::vector<const Message*> results = results_in_call_order(turn, order);
    auto next_result = results.begin();
    bool open = false;
    for (const Message* message : turn) {
        if (message->role == Role::Task) continue;
        out.start_message();
        const bool has_own_token =
            message->role == Role::Reminder || (out.model == Model::V41 && instructs(message->role));
        if (has_own_token) {
            out.token(message->role == Role::Reminder ? markup::reminder_token : markup::system_token);
        } else {
            out.markup(open && message->role != Role::Developer ? blank_line : markup::user_token);
        }
        if (message->role == Role::Tool) {
            out.markup(markup::result_open).text((*next_result++)->content).markup(markup::result_close);
        } else {
            out.text(message->content);
        }
        if (message == tools_carrier) write_tools(out, conversation);
        open = !has_own_token && message->role != Role::Developer;
    }
}

// A task stands in for the opening of the assistant's turn. Returns false if `turn` does not end in one.
bool write_task(Writer& out, Messages turn, bool thinking) {
    if (turn.empty() || turn.back()->role != Role::Task) return false;
    const std::string& task = turn.back()->content;
    if (task == "action")
        out.markup(markup::assistant_token).markup(thinking ? markup::think_open : markup::think_close);
    out.token("<｜" + task + "｜>");
    return true;
}

void write_call(Writer& out, const ToolCall& call) {
    out.markup(out.tags.invoke_start).text(" name=\"").text(call.name).text("\">\n");
    const Json arguments = arguments_object(call);
    for (const auto& [name, value] : arguments.get_ref<const Json::object_t&>()) {
        out.markup(out.tags.parameter_start).text(" name=\"").text(name);
        if (value.is_string()) {
            out.text(R"(" string="true">)").text(value.get_ref<const std::string&>());
        } else {
            out.text(R"(" string="false">)").text(python_json(value));
        }
        out.markup(out.tags.parameter_close).text("\n");
    }
    if (arguments.empty()) out.text("\n");
    out.markup(out.tags.invoke_close).text("\n");
}

PromptBuilder& open_calls(Writer& out) { return out.text(blank_line).markup(out.tags.calls_open).text("\n"); }

void write_reasoning(Writer& out, const Message& message, bool kept) {
    out.markup(markup::assistant_token);
    if (kept) out.markup(markup::think_open).text(message.reasoning);
    out.markup(markup::think_close);
}

void write_answer(Writer& out, const Message& message) {
    out.text(message.content);
    if (message.calls.empty()) return;
    open_calls(out);
    for (const ToolCall& call : message.calls) write_call(out, call);
    out.markup(out.tags.calls_close);
}

Prompt open_reply(Writer& out, const Conversation& conversation) {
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

Prompt write_turns(Writer& out, Messages rest, const Conversation& conversation, const Message* tools_carrier,
                   Token eos) {
    const bool thinking = conversation.thinking.enabled;
    CallOrder order;
    while (true) {
        const Messages turn = take_while(rest, [](Role role) { return role != Role::Assistant; });
        write_user_turn(out, turn, order, tools_carrier, conversation);
        out.start_message();
        const bool has_task = write_task(out, turn, thinking);
        if (rest.empty()) return has_task ? out.finish() : open_reply(out, conversation);

        const Message& assistant = *rest.front();
        rest = rest.subspan(1);
        const bool is_last = rest.empty() && (conversation.continue_last || !conversation.reply_follows);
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
        if (model_ == Model::V4 && message.role == Role::Developer && tools_carrier == nullptr)
            tools_carrier = &message;
    }
    Messages rest = kept;

    Writer out{
        {tokenizer,
         {markup::user_token, markup::assistant_token, markup::think_open, markup::think_close, markup::dsml_token},
         max_tokens},
        model_,
        tags_};
    out.token(tokenizer.bos());
    Messages system;
    if (model_ == Model::V4) {
        out.markup(v4_effort_prefix(conversation.thinking, checkpoint));
        system = take_while(rest, [](Role role) { return role == Role::System; });
    } else {
        system = rest.first(size_t(!rest.empty() && instructs(rest.front()->role)));
        rest = rest.subspan(system.size());
        if (conversation.thinking.enabled || !system.empty() || !conversation.tools.empty() ||
            conversation.response_schema)
            out.token(markup::system_token).markup(v41_effort_prefix(conversation.thinking));
    }
    write_system(out, system, conversation, tools_carrier == nullptr);

    Prompt prompt = write_turns(out, rest, conversation, tools_carrier, tokenizer.eos());
    find_shared_start(prompt, rest);
    return prompt;
}

}  // namespace tandem::text::deepseek4
