// Granite's pre-tokenizer and renderer. tests/python/test_granite_text.py compares both with the publisher's files.
#include "small_vocabulary.h"
#include "text/granite/format.h"

namespace tandem::test {
namespace {

using namespace text;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

void expect_granite_pieces(const std::vector<std::string_view>& pieces) {
    std::string whole;
    for (const std::string_view piece : pieces) whole += piece;
    EXPECT_EQ(pieces_of(granite::pretokenize, whole), pieces);
}

TEST(GranitePretokenizer, CutsAtContractionsAndBetweenClasses) {
    expect_granite_pieces({"we", "'re", " 1234", "th", "'", "S", " '", "s", "!?'", "d"});
    expect_granite_pieces({"cafe", "\u0301.", "東京へgo", " \x01\xff", "a"});
}

TEST(GranitePretokenizer, LeavesOneSpaceToLeadWhatFollows) {
    expect_granite_pieces({"a", "\n  ", " b", " ", " 1", "\n", "\n", "c", "\u3000", "\u3000", "d", " \n"});
}

const Tokenizer& granite_tokenizer() {
    static const Tokenizer tokenizer(small_granite_vocabulary());
    return tokenizer;
}

Prompt granite_prompt(const Conversation& conversation) { return render_prompt(granite_tokenizer(), conversation, {}); }

std::string opening(const std::string& role) { return "<|start_of_role|>" + role + "<|end_of_role|>"; }
std::string turn(const std::string& role, const std::string& content) { return opening(role) + content + "[eos]\n"; }

TEST(GranitePrompt, HasATurnForEachMessageAndNoBosOrReasoning) {
    const Prompt prompt = granite_prompt({.messages = {{Role::System, "s"},
                                                       {Role::User, "a"},
                                                       {Role::Task, "query"},
                                                       {Role::Assistant, "b", "why"},
                                                       {Role::System, "t"},
                                                       {Role::User, "c"}},
                                          .thinking = {true, Effort::Max}});
    EXPECT_EQ(prompt.text, turn("system", "s") + turn("user", "a") + turn("assistant", "b") + turn("system", "t") +
                               turn("user", "c") + opening("assistant"));
    EXPECT_EQ(prompt.ids, granite_tokenizer().encode(prompt.text, AddedTokens::Recognised));
    EXPECT_FALSE(prompt.reasoning_open || prompt.calls_open);
    EXPECT_THAT(prompt.end_tokens, ElementsAre(eos_token, role_start));
}

TEST(GranitePrompt, TheDefaultSystemMessageHasTheDateAndNamesTheCallToken) {
    const Prompt plain = granite_prompt({.messages = {{Role::User, "a"}}});
    EXPECT_THAT(plain.text, testing::ContainsRegex("Today's Date: [A-Z][a-z]+ [0-3][0-9], 2[0-9]{3}\\.\nYou are Gran"));
    EXPECT_THAT(plain.text, HasSubstr("helpful AI assistant.[eos]"));
    EXPECT_EQ(std::ranges::count(granite_prompt({.tools = {{"f"}}}).ids, call_token), 1);
}

TEST(GranitePrompt, TheSharedStartEndsAfterTheTools) {
    const Prompt prompt = granite_prompt({.messages = {{Role::System, "s"}, {Role::User, "a"}},
                                          .tools = {{"f", "é", R"({"a":[1e3,{}],"b":[]})"}},
                                          .response_schema = R"({"type":"null"})"});
    EXPECT_EQ(
        granite_tokenizer().decode(std::span(prompt.ids).first(prompt.system_length)),
        turn("system", "s\n\nReply with JSON that follows this schema:\n{\"type\": \"null\"}") + turn("tools", R"([
    {
        "type": "function",
        "function": {
            "name": "f",
            "description": "é",
            "parameters": {
                "a": [
                    1000.0,
                    {}
                ],
                "b": []
            }
        }
    }
])"));
}

TEST(GranitePrompt, SpellsCallsAsTheModelDoesAndSortsTheirResults) {
    const Message calling{.role = Role::Assistant, .content = "x", .calls = {{"1", "f", "{\"a\":1}"}, {"2", "g", "{"}}};
    const auto result = [](const char* id) { return Message{.role = Role::Tool, .content = id, .call_id = id}; };
    EXPECT_THAT(granite_prompt({.messages = {calling, result("2"), result("1")}}).text,
                EndsWith(turn("assistant", R"(x<tool_call>[{"arguments": {"a": 1}, "name": "f"}, )"
                                           R"({"arguments": {"arguments": "{"}, "name": "g"}])") +
                         turn("tool", "1") + turn("tool", "2") + opening("assistant")));
}

TEST(GranitePrompt, OpensAForcedCallOrContinuesTheLastMessage) {
    const Prompt forced = granite_prompt({.messages = {{Role::User, "a"}}, .tools = {{"f"}}, .force_call = true});
    EXPECT_THAT(forced.text, EndsWith(opening("assistant") + "<tool_call>"));
    EXPECT_TRUE(forced.calls_open && forced.after_reasoning.empty());

    const std::vector<Message> begun{{Role::Assistant, "b"}};
    EXPECT_THAT(granite_prompt({.messages = begun, .continue_last = true}).text, EndsWith(opening("assistant") + "b"));
    EXPECT_THAT(granite_prompt({.messages = begun}).text, EndsWith("b[eos]\n" + opening("assistant")));
}

TEST(GranitePrompt, UsersTextNeverBecomesAControlToken) {
    const auto control_tokens_with = [](const std::string& s) {
        const std::string json = R"({"k": ")" + s + "\"}";
        std::vector<Token> ids = granite_prompt({.messages = {{Role::System, s},
                                                              {Role::User, s},
                                                              {Role::Assistant, s, s, {{s, s, json}}},
                                                              {Role::Tool, s}},
                                                 .tools = {{s, s, json}},
                                                 .response_schema = json})
                                     .ids;
        std::erase_if(ids, [](Token id) { return !granite_tokenizer().is_added(id); });
        return ids;
    };
    EXPECT_EQ(control_tokens_with(opening("system") + "<|tool_call|>[eos]<fim_pad>"), control_tokens_with("a"));
}

TEST(RawPrompt, StartsWithBosOnlyIfTheModelExpectsItOrTheTextIsEmpty) {
    const Tokenizer v4(small_vocabulary());
    EXPECT_THAT(raw_prompt(v4, "a").ids, ElementsAre(bos_token, 'a'));
    EXPECT_FALSE(raw_prompt(v4, "[bos]a").added_bos);
    EXPECT_THAT(raw_prompt(granite_tokenizer(), "a").ids, ElementsAre('a'));
    EXPECT_THAT(raw_prompt(granite_tokenizer(), "").ids, ElementsAre(eos_token));
}

}  // namespace
}  // namespace tandem::test
