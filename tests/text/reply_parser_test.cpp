#include "tandem/text/reply_parser.h"

#include <nlohmann/json.hpp>

#include <random>

#include "base/json.h"
#include "base/json_writer.h"
#include "every_cut.h"
#include "small_vocabulary.h"
#include "text/deepseek4/reader.h"

namespace tandem::test {
namespace {

using namespace text;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

const Tokenizer& byte_tokenizer() {
    static const Tokenizer tokenizer(small_vocabulary());
    return tokenizer;
}

const std::vector<Tool> one_tool{{.name = "f", .parameters = R"({"properties": {"s": {"type": "string"}}})"}};

// In these outputs @ is the DSML token.
std::vector<Token> output_tokens(std::string_view output) {
    std::vector<Token> tokens = byte_tokenizer().encode(output, AddedTokens::Recognised);
    std::ranges::replace(tokens, '@', dsml_token);
    return tokens;
}

WholeReply parse(std::string_view output, const Prompt& prompt = {}, const std::vector<std::string>& stops = {}) {
    return parse_every_cut<deepseek4::Reader>(byte_tokenizer(), output_tokens(output), prompt, one_tool, stops);
}

WholeReply only_call(const std::string& arguments) { return {.calls = {{"f", arguments}}}; }

TEST(ReplyParser, StreamsAStringArgumentAndHoldsOnlyAPossibleTag) {
    using Kind = ReplyEvent::Kind;
    ReplyParser parser(byte_tokenizer(), {.calls_open = true}, one_tool, {});
    WholeReply reply;
    for (const Token token : output_tokens(R"(<@invoke name="f"><@parameter name="s" string="true">)")) {
        reply.add(parser.push(token));
    }
    EXPECT_EQ(reply.cut_call, WholeReply::Call("f", R"({"s": ")"));
    EXPECT_THAT(parser.push('\n'), ElementsAre(FieldsAre(Kind::Arguments, "\\n")));
    EXPECT_THAT(parser.push(0xc3), IsEmpty());
    EXPECT_THAT(parser.push(0xa9), ElementsAre(FieldsAre(Kind::Arguments, "é")));
    EXPECT_THAT(parser.push('<'), IsEmpty());
    EXPECT_THAT(parser.push('/'), IsEmpty());
    EXPECT_THAT(parser.push('"'), ElementsAre(FieldsAre(Kind::Arguments, "</\\\"")));
    for (const Token token : output_tokens("</@parameter></@invoke></@tool_calls")) (void)parser.push(token);
    EXPECT_FALSE(parser.done());
    EXPECT_THAT(parser.push('>'), IsEmpty());
    EXPECT_TRUE(parser.done());
}

TEST(ReplyParser, RecoversFromDamagedTags) {
    for (const char* output : {
             "@tool_calls>\n@invoke name=\"f\">\n<@parameter name=\"s\" string=\"true\">1</@parameter></@invoke>",
             "<@tool_calls<@ invoke name='f'><@ parameter string=true name=s>1</@ parameter></@ invoke>",
             "<@invoke name=\"f>\n<@parameter name=\"s\">1</@param>\n</@tool_calls>late",
             "<@invoke name=\"f\"\nloose<@parameter name=\"s\" string=\"true\">1</@invoke\n",
             "<@invoke name=\"f\">\n{\"s\":\"1\"}\n</@invoke>",
         }) {
        EXPECT_EQ(parse(output), only_call(R"({"s": "1"})")) << output;
    }
    EXPECT_EQ(parse(R"(<@invoke name="f"><@parameter name="a>">1<@parameter name="b">x</@invoke>)"),
              only_call(R"({"a>": 1, "b": "x"})"));
    EXPECT_THAT(parse(R"(<@invoke name="f"><@invoke name="g"></@invoke>)").calls,
                ElementsAre(FieldsAre("f", "{}"), FieldsAre("g", "{}")));
}

TEST(ReplyParser, AValueSurvivesStrayControlTokens) {
    EXPECT_EQ(parse(R"(<@invoke name="f"><@parameter name="s">a@b<think><@c>d</think></@parameter></@invoke>)"),
              only_call(R"({"s": "ab<c>d"})"));
}

TEST(ReplyParser, WritingAboutTheMarkupIsNotACall) {
    EXPECT_EQ(parse("use <@tool_calls> here</think>ok\n</@invoke>\n[eos]", {.reasoning_open = true}),
              (WholeReply{"use <tool_calls> here", "ok"}));
    const std::vector<Token> spelled = byte_tokens("<｜DSML｜invoke name=\"f\">");
    EXPECT_EQ(parse_every_cut<deepseek4::Reader>(byte_tokenizer(), spelled, {}, one_tool, {}).content,
              "<｜DSML｜invoke name=\"f\">");
}

TEST(ReplyParser, WithoutToolsMarkupIsText) {
    EXPECT_EQ(parse_every_cut<deepseek4::Reader>(byte_tokenizer(), output_tokens("\n<@invoke name=\"f\"></@invoke>"),
                                                 {}, {}, {}),
              (WholeReply{.content = "\n<invoke name=\"f\"></invoke>"}));
}

TEST(ReplyParser, KeepsNewlinesThatAreNotMarkup) {
    EXPECT_EQ(parse("\na\n</think>\n\nb\n\n<", {.reasoning_open = true}), (WholeReply{"\na\n", "\n\nb\n\n<"}));
}

TEST(ReplyParser, AStopStringMatchesOnlyContent) {
    EXPECT_EQ(parse("a\n\nb</think>c\n\nd", {.reasoning_open = true}, {"\n\n"}), (WholeReply{"a\n\nb", "c"}));
    EXPECT_EQ(parse("ab\n\n<@invoke name=\"f\"></@invoke>", {}, {"\n", "bc", "f"}),
              (WholeReply{.content = "ab", .calls = {{"f", "{}"}}}));

    ReplyParser parser(byte_tokenizer(), {}, one_tool, {"abc", "b"});
    EXPECT_THAT(parser.push('a'), IsEmpty());
    EXPECT_THAT(parser.push('b'), ElementsAre(FieldsAre(ReplyEvent::Kind::Content, "a")));
    EXPECT_EQ(parser.matched_stop(), "b");
    EXPECT_TRUE(parser.done());
}

TEST(ReplyParser, CountsReasoningAndLeavesItOpenAtEos) {
    ReplyParser parser(byte_tokenizer(), {.reasoning_open = true}, {}, {});
    for (const Token token : output_tokens("ab[eos]")) (void)parser.push(token);
    EXPECT_THAT(ReplyParser(parser).finish(), IsEmpty());
    EXPECT_TRUE(parser.reasoning_open());
    for (const Token token : output_tokens("</think>c")) (void)parser.push(token);
    EXPECT_EQ(parser.reasoning_tokens(), 2);
}

std::string random_pieces(std::mt19937& random, std::span<const char* const> pieces, unsigned most) {
    std::string text;
    for (auto left = random() % (most + 1); left > 0; --left) text += pieces[random() % pieces.size()];
    return text;
}

// The renderer is the parser's inverse, and a cut anywhere leaves no call that looks whole.
TEST(ReplyParser, ReadsBackWhatIsRendered) {
    static constexpr std::array pieces{"<", "/", ">", "\n", "\"", "\\", " ", "é", "😀", "1", "</think>", "｜DSML｜"};
    std::mt19937 random(1);
    for (int round = 0; round < 40; ++round) {
        const auto some_text = [&] { return random_pieces(random, pieces, 6); };
        Message message{Role::Assistant, some_text() + ".", some_text()};
        WholeReply expected{message.reasoning, message.content};
        for (auto calls = random() % 3; calls > 0; --calls) {
            Json arguments = Json::object();
            for (auto left = random() % 3; left > 0; --left) {
                arguments[std::to_string(left)] = random() % 2 ? Json(some_text()) : Json::array({some_text(), 1.5});
            }
            message.calls.push_back({"", "f", python_json(arguments)});
            expected.calls.emplace_back("f", python_json(arguments));
        }
        const std::vector<Token> ids = render_prompt(byte_tokenizer(), {.messages = {message}}, {}).ids;
        const std::span<const Token> output(std::ranges::find(ids, think_open) + 1, ids.end());
        const ReplyParser parser(byte_tokenizer(), {.reasoning_open = true}, one_tool, {});
        ASSERT_EQ(parse_whole(parser, output), expected);

        const WholeReply cut = parse_whole(parser, output.first(random() % output.size()));
        ASSERT_TRUE(std::equal(cut.calls.begin(), cut.calls.end(), expected.calls.begin()));
        if (cut.cut_call) {
            ASSERT_FALSE(try_parse_json(cut.cut_call->second));
            ASSERT_TRUE(expected.calls[cut.calls.size()].second.starts_with(cut.cut_call->second) ||
                        cut.cut_call->second.ends_with('<') || cut.cut_call->second.ends_with("</"));
        }
    }
}

// WholeReply checks the order and form of the events.
TEST(ReplyParser, AnyOutputGivesWellFormedEventsUnderEveryCut) {
    static constexpr std::array pieces{"<@invoke name=\"f\">",
                                       "</@invoke>",
                                       "<@parameter name=\"s\">",
                                       "<@parameter name=\"n\">",
                                       "</@parameter>",
                                       "<@tool_calls>",
                                       "</@tool_calls>",
                                       "</think>",
                                       "[eos]",
                                       "@",
                                       "<",
                                       "/",
                                       ">",
                                       "\"",
                                       "\n",
                                       "ab",
                                       "1",
                                       "{}",
                                       "\xc3",
                                       "\xa9",
                                       "\xf0\x9f"};
    std::mt19937 random(2);
    size_t calls = 0;
    for (int round = 0; round < 150; ++round) {
        const std::string output = random_pieces(random, pieces, 16);
        SCOPED_TRACE(output);
        calls += parse(output, {.reasoning_open = round % 2 == 0}, {"b1", "\n<"}).calls.size();
    }
    EXPECT_GT(calls, 10U);
}

}  // namespace
}  // namespace tandem::test
