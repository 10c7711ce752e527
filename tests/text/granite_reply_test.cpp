// Granite's replies, each under every cut into tokens.
#include "every_cut.h"
#include "small_vocabulary.h"
#include "text/granite/reader.h"

namespace tandem::test {
namespace {

using namespace text;

WholeReply granite_reply(std::string_view output, const Prompt& prompt = {}, const std::vector<std::string>& stops = {},
                         const std::vector<Tool>& tools = {{"f"}}) {
    static const Tokenizer tokenizer(small_granite_vocabulary());
    return parse_every_cut<granite::Reader>(tokenizer, tokenizer.encode(output, AddedTokens::Recognised), prompt, tools,
                                            stops);
}

TEST(GraniteReply, ReadsCallsAfterEitherMarkerAndInEitherOrder) {
    const std::string list = R"([{"arguments": {"a":"é}\"\\"}, "name": "f"}, {"name": "g", "arguments": {"b": [{}]}}])";
    WholeReply expected{.content = "a <", .calls = {{"f", R"({"a": "é}\"\\"})"}, {"g", R"({"b": [{}]})"}}};
    EXPECT_EQ(granite_reply("a <<tool_call>" + list + "[eos]"), expected);
    EXPECT_EQ(granite_reply("a <<|tool_call|>\n" + list + R"( more {"name": "h"})"), expected);
    expected.content = "";
    EXPECT_EQ(granite_reply(list, {.calls_open = true}), expected);
}

TEST(GraniteReply, StreamsArgumentsThatFollowTheName) {
    EXPECT_EQ(granite_reply(R"(<tool_call>[{"name": "f", "arguments": {"a": "x)"),
              (WholeReply{.cut_call = {{"f", R"({"a": "x)"}}}));
    // Streamed arguments that turn out not to be JSON must not look like a whole call.
    EXPECT_EQ(granite_reply(R"(<tool_call>[{"name": "f", "arguments": {a}}, {"name": "g"}])"),
              (WholeReply{.cut_call = {{"f", "{a}"}}}));
}

TEST(GraniteReply, RecoversDamagedCalls) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"({"name": "f"})", "{}"},
        {R"([{"name": "f", "arguments": null}[eos])", "{}"},
        {R"([{"name": "f", "arguments": "{\"a\":1}"}])", R"({"a": 1})"},
        {R"([{"name": "f", "other": {}, "arguments": {"a": 1}}])", R"({"a": 1})"},
        {R"([{"name": "f", "arguments": {"a": 1}, "other": {"name": "g"}}])", R"({"a": 1})"},
        {"[{\"arguments\": {\"a\": \"x\ny\"}, \"name\": \"f\"}]", R"({"a": "x\ny"})"},
        {"[{\"name\": \"f\", \"arguments\": {\"a\": \"x\ny\"}}]", R"({"a": "x\ny"})"},
        {R"([{"name": "f"}, {"arguments": {}}])", "{}"},
    };
    for (const auto& [output, arguments] : cases)
        EXPECT_EQ(granite_reply("<tool_call>" + output), (WholeReply{.calls = {{"f", arguments}}})) << output;
    EXPECT_EQ(granite_reply("<tool_call>{\"name\": \"f\"}\n<tool_call>{\"name\": \"g\"}").calls.size(), 2U);
}

TEST(GraniteReply, AMarkerThatNoCallFollowsIsContent) {
    for (const char* output :
         {"<tool_", "<tool_cal>", "Use <tool_call> here", "<tool_call>[]", R"(<tool_call>[{"a": 1}] b)",
          R"(<tool_call>[{"name": "f", "arguments": 1}])", R"(<tool_call>[{"arguments": {"a": "x)"})
        EXPECT_EQ(granite_reply(output), WholeReply{.content = output});
    EXPECT_EQ(granite_reply(R"(<tool_call> <tool_call>[{"name": "f"}])"),
              (WholeReply{.content = "<tool_call> ", .calls = {{"f", "{}"}}}));
}

TEST(GraniteReply, WithoutToolsMarkupIsTextAndControlTokensAreDropped) {
    EXPECT_EQ(granite_reply(R"(<|tool_call|>a<tool_call>[{"name": "f"}]<|end_of_role|>)", {}, {}, {}),
              WholeReply{.content = R"(a<tool_call>[{"name": "f"}])"});
}

TEST(GraniteReply, StopStringsMatchOnlyInContent) {
    const std::string call = R"(<tool_call>[{"name": "f"}])";
    EXPECT_EQ(granite_reply("na" + call, {}, {"name", "<tool"}), (WholeReply{.content = "na", .calls = {{"f", "{}"}}}));
    EXPECT_EQ(granite_reply("a name" + call, {}, {"name"}), WholeReply{.content = "a "});
    EXPECT_EQ(granite_reply("a<tool_b<|tool_call|>{\"name\": \"f\"}", {}, {"tool"}), WholeReply{.content = "a<"});
}

}  // namespace
}  // namespace tandem::test
