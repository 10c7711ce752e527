// A request's body, through each protocol to a prompt, and the reply that its writer then sends.
#include <nlohmann/json.hpp>

#include <array>

#include "fuzz/targets.h"
#include "grammar/guides.h"
#include "server/protocols.h"

namespace tandem::fuzz {
namespace {

void answer(server::Translation& translation, const server::ServedModel& model) {
    using Kind = text::ReplyEvent::Kind;
    const server::Request& request = translation.request;
    server::ReplyWriter& writer = *translation.writer;
    writer.open(1);
    if (request.conversation) {
        const text::Prompt prompt = text::render_prompt(model.tokenizer, *request.conversation, model.checkpoint);
        require(std::ranges::count(prompt.ids, test::bos_token) == int(model.tokenizer.starts_with_bos()) &&
                    std::ranges::count(prompt.ids, test::short_tag) == 0,
                "no text becomes a control token");
        (void)grammar::GuideMaker(model.tokenizer).make(*request.conversation, prompt, request.thinking_rules);
        const auto& tools = request.conversation->tools;
        writer.update({.events = {{Kind::Reasoning, "a"}, {Kind::Content, "b"}}});
        if (!tools.empty())
            writer.update(
                {.events = {
                     {Kind::CallBegin, tools[0].name}, {Kind::Arguments, R"({"input": "c"})"}, {Kind::CallEnd}}});
    }
    for (size_t choice = 0; choice < std::max<size_t>(request.prompts.size(), 1); ++choice) writer.end({int(choice)});
    writer.close({});

    const std::string sent = writer.take();
    if (!request.streams) return require(Json::accept(sent), "a reply is JSON");
    for (std::string_view rest = sent; !rest.empty();) {
        const std::string_view line = rest.substr(0, rest.find('\n'));
        rest.remove_prefix(std::min(line.size() + 1, rest.size()));
        require(line.empty() || line.starts_with("event: ") || line == "data: [DONE]" ||
                    (line.starts_with("data: ") && Json::accept(line.substr(6))),
                "a stream holds only events");
    }
}

// The first byte chooses the protocol.
bool serve(std::string_view input, const text::Tokenizer& tokenizer) {
    const server::ServedModel model{"model", tokenizer, text::Checkpoint::V0731, 4096, {}};
    static server::ResponseStore store;
    const std::array<server::Translator, 4> protocols{server::translate_chat, server::translate_completion,
                                                      std::bind_front(server::translate_response, std::ref(store)),
                                                      server::translate_message};
    try {
        return !input.empty() && accepts([&] {
            server::Translation translation = protocols.at(input[0] & 3)(parse_json(input.substr(1)), model);
            answer(translation, model);
        });
    } catch (const server::ApiError&) {
        return false;
    }
}

bool run_request(std::string_view input) {
    const bool served_by_v4 = serve(input, test::joint_tokenizer());
    return serve(input, test::joint_granite_tokenizer()) && served_by_v4;
}

std::vector<std::string> request_seeds() {
    return {
        R"(0{"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": [{"type": "text", "text": "<é>"}]},
        {"role": "assistant", "content": null, "reasoning_content": "r", "tool_calls": [{"id": "1", "function":
        {"name": "f", "arguments": "{\"a\": 1e3}"}}]}, {"role": "tool", "tool_call_id": "1", "content": "\ud800"}],
        "tools": [{"type": "function", "function": {"name": "f", "strict": true, "parameters": {"type": "object"}}}],
        "tool_choice": "required", "stream": true, "stream_options": {"include_usage": true}, "stop": ["x"], "seed": 1,
        "logit_bias": {"5": -2}, "logprobs": true, "top_logprobs": 2, "reasoning_effort": "high", "max_tokens": 9})",
        R"(0{"messages": [{"role": "user", "content": "a"}], "response_format": {"type": "json_schema",
        "json_schema": {"schema": {"enum": [1]}}}, "temperature": 0.5, "top_p": 1, "thinking": {"type": "disabled"}})",
        R"(1{"prompt": [[1, 2, 3], "text"], "echo": true, "logprobs": 1, "max_tokens": 0, "ignore_eos": true})",
        R"(2{"instructions": "i", "input": [{"role": "user", "content": [{"type": "input_text", "text": "u"}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "r"}]}, {"type": "function_call",
        "call_id": "1", "name": "f", "arguments": "{}"}, {"type": "function_call_output", "call_id": "1", "output": "o"}],
        "tools": [{"type": "custom", "name": "apply_patch"}, {"type": "namespace", "name": "n", "tools":
        [{"type": "function", "name": "f", "parameters": {}}]}, {"type": "web_search"}], "stream": true,
        "reasoning": {"effort": "low"}, "text": {"format": {"type": "text"}}, "max_output_tokens": 5})",
        R"(3{"system": [{"type": "text", "text": "x-anthropic-billing-header: a\ns"}], "max_tokens": 7, "messages":
        [{"role": "user", "content": "u"}, {"role": "assistant", "content": [{"type": "thinking", "thinking": "t"},
        {"type": "tool_use", "id": "1", "name": "f", "input": {"a": [1]}}]}, {"role": "user", "content":
        [{"type": "tool_result", "tool_use_id": "1", "content": "r"}]}], "tools": [{"name": "f", "input_schema":
        {"type": "object"}}], "tool_choice": {"type": "any"}, "thinking": {"type": "enabled", "budget_tokens": 4},
        "stop_sequences": ["z"], "stream": false})"};
}

}  // namespace

const Target request_decoder{"request", run_request, request_seeds};

}  // namespace tandem::fuzz
