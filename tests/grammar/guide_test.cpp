// The stages of a reply: reasoning, forced tokens, content and calls.
#include <cmath>

#include "guides.h"
#include "support/files.h"
#include "text/real_vocabulary.h"

namespace tandem::test {
namespace {

using namespace text;

const std::string open_calls = "<｜DSML｜tool_calls>\n";
const std::string close_calls = "</｜DSML｜tool_calls>[eos]";
const Tool strict_tool{
    "s", {}, R"({"properties": {"n": {"type": "integer"}, "t": {"type": "string"}}, "required": ["n"]})", true};
const Prompt in_reasoning{.reasoning_open = true};

std::string parameter(const std::string& name, bool is_string, const std::string& value) {
    return fmt::format("<｜DSML｜parameter name=\"{}\" string=\"{}\">{}</｜DSML｜parameter>\n", name, is_string, value);
}

std::string invoke(const std::string& name, const std::string& parameters = "\n") {
    return "<｜DSML｜invoke name=\"" + name + "\">\n" + parameters + "</｜DSML｜invoke>\n";
}

TEST(Guide, IsNullWhenNothingNeedsSteering) {
    EXPECT_EQ(guide_for({.tools = {{"f", {}, R"({"multipleOf": 2})"}}}, in_reasoning), nullptr);
    EXPECT_EQ(guide_for({.parallel_calls = false}, {}, {.budget = 1, .closes_on_end = true}), nullptr);
}

TEST(Guide, ClosesReasoningAtItsBudget) {
    const auto guide = guide_for({}, in_reasoning, {.budget = 2});
    EXPECT_EQ(guide->review(eos_token), eos_token);
    EXPECT_TRUE(keeps(*guide, "xy"));
    EXPECT_EQ(guide->review('z'), think_close);
    EXPECT_TRUE(keeps(*guide, "</think>free text[eos]"));
    // A call has ended the reasoning, so the budget must not force a token into it.
    EXPECT_TRUE(keeps(*guide_for({.tools = {{"f"}}}, in_reasoning, {.budget = 3}), open_calls + invoke("g")));
}

TEST(Guide, EosInReasoningClosesItIfAskedOrIfAFormatIsOwed) {
    const auto guide = guide_for({}, in_reasoning, {.closes_on_end = true});
    EXPECT_EQ(guide->review(eos_token), think_close);
    EXPECT_TRUE(keeps(*guide, "</think>[eos]"));
    EXPECT_EQ(guide_for({.response_schema = "{}"}, in_reasoning)->review(eos_token), think_close);
}

TEST(Guide, AFormatBindsOnlyWhatFollowsReasoning) {
    const auto guide = guide_for({.response_schema = std::string(json_object_format)}, in_reasoning);
    EXPECT_TRUE(keeps(*guide, "any text</think>"));
    EXPECT_FALSE(keeps(*guide, "["));
    EXPECT_TRUE(keeps(*guide, "{\"a\": \""));
    std::vector<float> logits(joint_tokenizer().size() + 1, 1);
    guide->mask(logits);
    EXPECT_EQ(logits['a'], 1);
    for (Token token = bos_token; token < first_merged; ++token) EXPECT_TRUE(std::isinf(logits[token]));
    EXPECT_TRUE(std::isinf(logits.back()));
    EXPECT_TRUE(keeps(*guide, "\"}[eos][eos]"));
}

TEST(Guide, AForcedCallIsFedAfterReasoningAndNamesADeclaredTool) {
    const Conversation conversation{.messages = {{}}, .tools = {{"f"}, {"fg"}}, .force_call = true};
    const Prompt prompt = render_prompt(joint_tokenizer(), conversation, {});
    const auto guide = guide_for(conversation, prompt);
    EXPECT_TRUE(keeps(*guide, "why</think>"));
    for (const Token fed : prompt.after_reasoning) {
        EXPECT_EQ(guide->review('x'), fed);
        guide->advance(fed);
    }
    EXPECT_FALSE(keeps(*guide, "[eos]"));
    EXPECT_TRUE(keeps(*guide, invoke("fg") + invoke("f", parameter("any", false, "[1]")) + close_calls));
    for (const std::string& wrong : {invoke("g"), close_calls, invoke("f", parameter("a", false, "ls"))}) {
        EXPECT_FALSE(keeps(*guide_for(conversation, {.calls_open = true}), wrong)) << wrong;
    }
}

TEST(Guide, AStrictToolBindsItsArgumentsWhereverTheCallBegins) {
    const auto allows = [](const std::string& parameters, const Prompt& prompt = {}) {
        return keeps(*guide_for({.tools = {strict_tool, {"f"}}}, prompt),
                     "a < b.\n\n" + open_calls + invoke("s", parameters) + close_calls);
    };
    const std::string number = parameter("n", false, "10");
    EXPECT_TRUE(allows(parameter("t", true, "\"é\"\n</a>.</") + number));
    EXPECT_TRUE(allows(number, in_reasoning));
    EXPECT_FALSE(allows("\n", in_reasoning));
    EXPECT_FALSE(allows(parameter("n", true, "10")));
    EXPECT_FALSE(allows(number + number));
    EXPECT_FALSE(allows(number + parameter("t", true, "a｜DSML｜")));
    EXPECT_FALSE(allows(number + parameter("t", true, "\xff")));
    EXPECT_TRUE(keeps(*guide_for({.tools = {strict_tool}}), "no call[eos]"));
    EXPECT_THAT([] { guide_for({.tools = {{"t", {}, R"({"if": {}})", true}}}); }, Refuses("tool \"t\": #/if is not"));
    EXPECT_THAT([] { guide_for({.tools = {{"a\"b"}}, .force_call = true}); }, Refuses("a name that no call can hold"));
}

TEST(Guide, WithoutParallelCallsTheBlockEndsAfterOne) {
    const Conversation conversation{.tools = {{"f"}}, .parallel_calls = false};
    EXPECT_TRUE(keeps(*guide_for(conversation), open_calls + invoke("f") + close_calls));
    EXPECT_FALSE(keeps(*guide_for(conversation), open_calls + invoke("f") + invoke("f")));
}

TEST(Guide, WithToolsAndAFormatTheReplyIsEither) {
    const Conversation conversation{.tools = {{"f"}}, .response_schema = R"({"type": "null"})"};
    EXPECT_TRUE(keeps(*guide_for(conversation), "null[eos]"));
    EXPECT_TRUE(keeps(*guide_for(conversation), "\n\n" + open_calls + invoke("f") + close_calls));
    EXPECT_FALSE(keeps(*guide_for(conversation), "prose"));
    EXPECT_FALSE(keeps(*guide_for(conversation), "[eos]"));
}

TEST(Guide, ContinuesAPrefix) {
    Conversation conversation{
        .messages = {{Role::Assistant, "[tr"}}, .response_schema = R"({"type": "array"})", .continue_last = true};
    EXPECT_TRUE(keeps(*guide_for(conversation), "ue][eos]"));
    EXPECT_FALSE(keeps(*guide_for(conversation), "[]"));
    conversation.messages[0].content = "Sure";
    EXPECT_THAT([&] { guide_for(conversation); }, Refuses("is not the start of a reply in the response format"));
}

TEST(GoldenGuide, TheMaskIsWhatReviewAllowsInTheRealVocabulary) {
    SKIP_WITHOUT_SHARED();
    const Tokenizer& tokenizer = real_tokenizer();
    const auto guide = grammar::GuideMaker(tokenizer).make(
        {.response_schema = R"({"properties": {"name": {"maxLength": 40}}, "additionalProperties": true})"}, {}, {});
    for (const Token next : tokenizer.encode(R"({"name": "鬱é", "n": 1})", AddedTokens::Plain)) {
        std::vector<float> logits(tokenizer.size());
        guide->mask(logits);
        int differences = 0;
        for (Token token = 0; token < tokenizer.size(); ++token) {
            differences += guide->review(token).has_value() != (logits[token] == 0);
        }
        EXPECT_EQ(differences, 0);
        ASSERT_EQ(logits[next], 0);
        guide->advance(next);
    }
    EXPECT_EQ(guide->review(tokenizer.eos()), tokenizer.eos());
}

}  // namespace
}  // namespace tandem::test
