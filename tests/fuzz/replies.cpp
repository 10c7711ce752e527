// The schema compiler with its guide, and the parser of the model's output.
#include <nlohmann/json.hpp>

#include <cmath>
#include <random>

#include "base/json.h"
#include "fuzz/targets.h"
#include "grammar/guides.h"
#include "tandem/text/reply_parser.h"
#include "text/chat_format.h"
#include "text/unicode.h"

namespace tandem::fuzz {
namespace {

using text::ReplyEvent;
using text::Token;

bool is_utf8(std::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(text::first_char(bytes).size))
        if (text::first_char(bytes).form != text::Utf8Char::Form::Valid) return false;
    return true;
}

// Returns the tokens of a random reply, if it ends soon enough.
std::optional<std::vector<Token>> walk(text::Guide& guide, const text::Tokenizer& tokenizer, std::mt19937& random) {
    std::vector<Token> tokens;
    for (int step = 0; step < 150; ++step) {
        // Closing tokens are sampled often, or few walks would end.
        constexpr std::string_view closers = "\"}],";
        Token next = random() % 2 == 0 ? Token(random() % tokenizer.size()) : closers[random() % closers.size()];
        if (random() % 4 == 0) next = tokenizer.eos();
        if (const std::optional<Token> kept = guide.review(next)) {
            next = *kept;
        } else {
            std::vector<float> logits(tokenizer.size());
            guide.mask(logits);
            require(std::ranges::any_of(logits, [](float logit) { return logit == 0; }), "some token may follow");
            for (next = Token(random() % logits.size()); logits[next] != 0;) next = Token((next + 1) % logits.size());
            require(guide.review(next) == next, "what the mask allows is kept");
        }
        guide.advance(next);
        if (std::ranges::count(text::end_tokens(tokenizer), next) > 0) return tokens;
        tokens.push_back(next);
    }
    return std::nullopt;
}

// A walk that ends must give a JSON value as a response format, and whole calls of the tool as a strict tool.
bool follow_schema(const std::string& schema, const text::Tokenizer& tokenizer) {
    std::mt19937 random(std::hash<std::string>()(schema));
    const grammar::GuideMaker maker(tokenizer);
    const text::Conversation calling{.tools = {{"tool", std::nullopt, schema, true}}, .force_call = true};
    const text::Prompt in_calls{.calls_open = true};
    std::shared_ptr<text::Guide> guide;
    if (accepts([&] { guide = maker.make(calling, in_calls, {}); })) {
        if (const auto tokens = walk(*guide, tokenizer, random)) {
            text::ReplyParser parser(tokenizer, in_calls, calling.tools, {});
            for (const Token token : *tokens) (void)parser.push(token);
            require(parser.done(), "guided calls are read to their end");
        }
    }
    if (!accepts([&] { guide = maker.make({.response_schema = schema}, {}, {}); })) return false;
    if (const auto tokens = walk(*guide, tokenizer, random))
        require(accepts([&] { parse_json(tokenizer.decode(*tokens)); }), "a guided reply is JSON");
    return true;
}

bool run_schema(std::string_view input) {
    const bool accepted = follow_schema(std::string(input), test::joint_tokenizer());
    require(follow_schema(std::string(input), test::joint_granite_tokenizer()) == accepted,
            "a response format does not depend on the chat format");
    return accepted;
}

std::vector<std::string> schema_seeds() {
    return {
        R"({"type": "json_object"})",
        R"({"type": "object", "properties": {"a": {"type": "integer", "minimum": -3, "exclusiveMaximum": 40},
                "b": {"type": ["string", "null"], "minLength": 1, "maxLength": 5}}, "required": ["a"],
                "additionalProperties": false})",
        R"({"type": "array", "prefixItems": [{"const": 1.5}, {"enum": ["x", true, null]}], "minItems": 1,
                "maxItems": 4, "items": {"type": "string", "pattern": "^[a-c]{2,3}(-\\d+|x)?$"}})",
        R"({"$ref": "#/$defs/n", "$defs": {"n": {"anyOf": [{"type": "number", "maximum": 0.25},
                {"type": "object", "additionalProperties": {"$ref": "#/$defs/n"}}]}}})",
        R"({"allOf": [{"oneOf": [{"type": "boolean"}, {"type": "string", "format": "date-time"}]}], "title": "t"})"};
}

// Joins the pieces of each kind.
std::vector<ReplyEvent> parsed(const text::Tokenizer& tokenizer, const std::vector<Token>& tokens, uint8_t situation) {
    text::Prompt prompt;
    prompt.reasoning_open = (situation & 1) != 0;
    prompt.calls_open = (situation & 3) == 2;
    text::ReplyParser parser(
        tokenizer, prompt, {{"read"}},
        (situation & 4) != 0 ? std::vector<std::string>{"abab", "\n<"} : std::vector<std::string>{});
    std::vector<ReplyEvent> joined;
    const auto add = [&](const std::vector<ReplyEvent>& events) {
        for (const ReplyEvent& event : events) {
            require(is_utf8(event.text), "every piece is UTF-8");
            const bool continues =
                !joined.empty() && joined.back().kind == event.kind && event.kind != ReplyEvent::Kind::CallBegin;
            continues ? void(joined.back().text += event.text) : joined.push_back(event);
        }
    };
    for (const Token token : tokens) add(parser.push(token));
    add(parser.finish());
    return joined;
}

// The first byte says how the prompt ended.
bool holds_call(std::string_view input, const text::Tokenizer& tokenizer) {
    const std::vector<Token> merged = tokenizer.encode(input.substr(1), text::AddedTokens::Recognised);
    std::vector<Token> single;
    for (const Token token : merged) {
        if (tokenizer.is_added(token)) single.push_back(token);
        for (const char byte : tokenizer.is_added(token) ? "" : tokenizer.bytes(token)) single.push_back(uint8_t(byte));
    }
    const std::vector<ReplyEvent> events = parsed(tokenizer, merged, input[0]);
    require(events == parsed(tokenizer, single, input[0]), "the cuts between tokens make no difference");
    bool called = false;
    for (size_t i = 0; i < events.size(); ++i) {
        if (events[i].kind != ReplyEvent::Kind::CallEnd) continue;
        require(i > 1 && events[i - 1].kind == ReplyEvent::Kind::Arguments && events[i - 1].text.starts_with('{') &&
                    accepts([&] { parse_json(events[i - 1].text); }),
                "a call that ends has a JSON object");
        called = true;
    }
    return called;
}

// A reply is never refused, so this returns whether either chat format found a whole call in it.
bool run_output(std::string_view input) {
    if (input.empty()) return false;
    const bool called_by_v4 = holds_call(input, test::joint_tokenizer());
    return holds_call(input, test::joint_granite_tokenizer()) || called_by_v4;
}

std::vector<std::string> output_seeds() {
    const std::string call =
        "<｜DSML｜invoke name=\"read\">\n<｜DSML｜parameter name=\"path\" string=\"true\">a "
        "\"é\".</｜DSML｜parameter>\n"
        "<｜DSML｜parameter name=\"lines\" string=\"false\">[1, {\"a\": "
        "null}]</｜DSML｜parameter>\n</｜DSML｜invoke>\n";
    const std::string end = "</｜DSML｜tool_calls><｜end▁of▁sentence｜>";
    return {"1Let me look.</think>Reading.\n\n<｜DSML｜tool_calls>\n" + call + end,
            "2" + call + call + end,
            "4aba" + call,
            R"(4aba<tool_call>[{"arguments": {"path": "a \"é\" }", "lines": [1, {"a": null}]}, "name": "read"}][eos])",
            R"(0<|tool_call|>[{"name": "read", "arguments": {"a": {}}}, {"name": "read", "arguments": "{}"}])",
            R"(2 {"name": "read"}<|start_of_role|>)"};
}

}  // namespace

const Target schema_compiler{"schema", run_schema, schema_seeds};
const Target output_parser{"output", run_output, output_seeds};

}  // namespace tandem::fuzz
