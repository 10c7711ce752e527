#include "small_vocabulary.h"
#include "tandem/text/detokenizer.h"
#include "text/reply_splitter.h"

namespace tandem::test {
namespace {

using namespace text;
using testing::ElementsAre;
using testing::FieldsAre;

// Returns the text that each byte yields, and then the text that the end yields.
std::vector<std::string> stream_bytes(std::string_view bytes) {
    Detokenizer detokenizer{Tokenizer(small_vocabulary())};
    std::vector<std::string> yields;
    for (const Token token : byte_tokens(bytes)) yields.push_back(detokenizer.push(token));
    yields.push_back(detokenizer.finish());
    return yields;
}

TEST(Detokenizer, HoldsACharacterUntilItsLastByte) {
    EXPECT_THAT(stream_bytes("aé🙂"), ElementsAre("a", "", "é", "", "", "", "🙂", ""));
}

TEST(Detokenizer, ReplacesBytesThatCannotComplete) {
    EXPECT_THAT(stream_bytes("\xe4\xb8!"), ElementsAre("", "", "�!", ""));
    EXPECT_THAT(stream_bytes("\x80\xc0\xf5"), ElementsAre("�", "�", "�", ""));
    EXPECT_THAT(stream_bytes("\xf0\x9f"), ElementsAre("", "", "�"));
    // Two overlong forms, a surrogate, and a value above U+10FFFF.
    for (const char* start : {"\xe0\x9f", "\xf0\x8f", "\xed\xa0", "\xf4\x90"}) {
        EXPECT_THAT(stream_bytes(start), ElementsAre("", "��", ""));
    }
}

TEST(Detokenizer, YieldsTheWholePartOfAToken) {
    Detokenizer detokenizer{Tokenizer(small_vocabulary({"x Ã"}))};
    EXPECT_EQ(detokenizer.push(first_merged), "x");
    EXPECT_EQ(detokenizer.push(0xa9), "é");
    EXPECT_EQ(detokenizer.push(think_open), "<think>");
}

ReplyDelta split(bool reasoning_open, const std::vector<Token>& tokens) {
    ReplySplitter splitter(Tokenizer(small_vocabulary()), reasoning_open);
    ReplyDelta reply;
    const auto append = [&](const ReplyDelta& delta) {
        reply.reasoning += delta.reasoning;
        reply.content += delta.content;
    };
    for (const Token token : tokens) append(splitter.push(token));
    append(splitter.finish());
    return reply;
}

TEST(ReplySplitter, StreamsReasoningThenContent) {
    ReplySplitter splitter(Tokenizer(small_vocabulary()), true);
    EXPECT_THAT(splitter.push('a'), FieldsAre("a", ""));
    EXPECT_TRUE(splitter.reasoning_open());
    EXPECT_THAT(splitter.push(think_close), FieldsAre("", ""));
    EXPECT_FALSE(splitter.reasoning_open());
    EXPECT_THAT(splitter.push('\n'), FieldsAre("", "\n"));
}

TEST(ReplySplitter, ASpelledMarkerIsText) {
    EXPECT_THAT(split(true, byte_tokens("a</think>b")), FieldsAre("a</think>b", ""));
}

TEST(ReplySplitter, HidesAddedTokens) {
    EXPECT_THAT(split(false, {'a', think_open, 'b', think_close, user_token, 'c', eos_token}), FieldsAre("", "abc"));
    EXPECT_THAT(split(true, {'a', eos_token}), FieldsAre("a", ""));
}

TEST(ReplySplitter, ACharacterDoesNotSpanTheTwoKinds) {
    EXPECT_THAT(split(true, {0xc3, think_close, 0xa9, 0xc3}), FieldsAre("�", "��"));
}

}  // namespace
}  // namespace tandem::test
