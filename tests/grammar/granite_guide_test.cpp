// Constrained replies in Granite's chat format.
#include <nlohmann/json.hpp>

#include "guides.h"
#include "plain_validator.h"
#include "random_walk.h"
#include "text/whole_reply.h"

namespace tandem::test {
namespace {

using namespace text;

const Tool counting{
    "s", {}, R"({"properties": {"n": {"type": "integer"}, "t": {"maxLength": 3}}, "required": ["n"]})", true};
const std::string name_first = R"({"name": "s", "arguments": {"n": 10}})";
const std::string name_last = R"({"arguments": {"n": 10}, "name": "s"})";

std::shared_ptr<Guide> granite_guide(const Conversation& conversation) {
    static const grammar::GuideMaker maker(joint_granite_tokenizer());
    const Prompt prompt = render_prompt(joint_granite_tokenizer(), conversation, {});
    return maker.make(conversation, prompt, {.budget = 0, .closes_on_end = true});
}

bool granite_allows(const Conversation& conversation, const std::string& output) {
    return keeps(*granite_guide(conversation), output, 0, joint_granite_tokenizer());
}

TEST(GraniteGuide, ThinkingRulesNeedNoGuide) { EXPECT_EQ(granite_guide({.tools = {{"f"}}}), nullptr); }

TEST(GraniteGuide, AForcedCallNamesADeclaredTool) {
    const Conversation conversation{.tools = {{"s"}, {"a\"b"}}, .force_call = true};
    EXPECT_TRUE(granite_allows(conversation, "[" + name_first + ",\n  " + name_last + "][eos]"));
    EXPECT_TRUE(granite_allows(conversation, R"([{"name":"a\"b","arguments":{}}]<|start_of_role|>)"));
    for (const char* wrong : {"[eos]", "[]", "Sure", R"([{"name": "g")", R"([{"name": "s"})", R"([{"arguments": 1)"})
        EXPECT_FALSE(granite_allows(conversation, wrong)) << wrong;
}

TEST(GraniteGuide, AStrictToolIsConstrainedAfterEitherMarker) {
    const Conversation conversation{.tools = {counting}};
    EXPECT_TRUE(granite_allows(conversation, "a <tool_call and no call[eos]"));
    for (const std::string start : {"a.<tool_call>[", "a<|tool_call|> ["}) {
        EXPECT_TRUE(granite_allows(conversation, start + name_last + ", " + name_first + "][eos]"));
        EXPECT_FALSE(granite_allows(conversation, start + R"({"arguments": {})"));
        EXPECT_FALSE(granite_allows(conversation, start + R"({"name": "s", "arguments": {"n": ")"));
        EXPECT_FALSE(granite_allows(conversation, start + "[eos]"));
    }
}

TEST(GraniteGuide, TheNameComesFirstIfItDecidesTheSchema) {
    const Conversation conversation{.tools = {counting, {"f"}}, .force_call = true};
    EXPECT_TRUE(granite_allows(conversation, "[" + name_first + R"(, {"name": "f", "arguments": {"x": 1}}][eos])"));
    EXPECT_FALSE(granite_allows(conversation, R"([{"a)"));
}

TEST(GraniteGuide, WithoutParallelCallsTheListEndsAfterOne) {
    const Conversation conversation{.tools = {{"s"}}, .parallel_calls = false};
    EXPECT_TRUE(granite_allows(conversation, "<tool_call>[" + name_last + "][eos]"));
    EXPECT_FALSE(granite_allows(conversation, "<tool_call>[" + name_last + ","));
}

TEST(GraniteGuide, WithToolsAndAFormatTheReplyIsEither) {
    const Conversation conversation{.tools = {{"s"}}, .response_schema = R"({"type": "null"})"};
    EXPECT_TRUE(granite_allows(conversation, "null[eos]"));
    EXPECT_TRUE(granite_allows(conversation, "<tool_call>[" + name_last + "][eos]"));
    EXPECT_FALSE(granite_allows(conversation, "prose"));
}

TEST(GraniteGuide, EveryRandomWalkParsesToValidCalls) {
    const Tokenizer& tokenizer = joint_granite_tokenizer();
    const Conversation conversation{.tools = {counting}, .force_call = true};
    const Json schema = parse_json(*counting.parameters);
    std::mt19937 random(1);
    int ended = 0;
    for (int walk = 0; walk < 40; ++walk) {
        const std::vector<Token> tokens = random_walk(*granite_guide(conversation), tokenizer, random, 400);
        if (tokens.back() != tokenizer.eos()) continue;
        ++ended;
        SCOPED_TRACE(tokenizer.decode(tokens));
        const WholeReply reply = parse_whole(ReplyParser(tokenizer, {.calls_open = true}, {counting}, {}), tokens);
        EXPECT_TRUE(reply.content.empty() && !reply.calls.empty() && !reply.cut_call);
        for (const auto& [name, arguments] : reply.calls) {
            EXPECT_EQ(name, "s");
            EXPECT_TRUE(is_valid(parse_json(arguments), schema, schema));
        }
    }
    EXPECT_GE(ended, 20);
}

}  // namespace
}  // namespace tandem::test
