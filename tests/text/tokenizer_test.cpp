#include "tandem/text/tokenizer.h"

#include <algorithm>
#include <map>
#include <random>

#include "small_vocabulary.h"
#include "text/deepseek4/format.h"
#include "text/merges.h"

namespace tandem::test {
namespace {

using namespace text;
using testing::ElementsAre;
using Pieces = std::vector<std::string_view>;

void expect_pieces(const Pieces& pieces) {
    std::string text;
    for (const std::string_view piece : pieces) text += piece;
    EXPECT_EQ(pieces_of(deepseek4::pretokenize, text), pieces);
}

TEST(V4Pretokenizer, GroupsDigitsInThreesFromTheLeft) {
    expect_pieces({"900", "010", "2"});
    expect_pieces({"x", "²½٣", "4", "th"});
}

TEST(V4Pretokenizer, SetsHanAndKanaApartFromOtherScripts) {
    expect_pieces({"go", "東京へ", "한글㐀"});
    expect_pieces({"コーヒー", "・", "ミルク"});
}

TEST(V4Pretokenizer, JoinsOneAsciiSignToAsciiLetters) {
    expect_pieces({"file", ".txt"});
    expect_pieces({"/caf", "é"});
    expect_pieces({"a", "::", "b", " -", "v", "«", "c"});
}

TEST(V4Pretokenizer, LetsOneSpaceOrControlCharacterLeadAWord) {
    expect_pieces({"a", "\tb", "\u00a0c", "\x01", "\x02z", "\n", "e\u0301"});
}

TEST(V4Pretokenizer, KeepsNewlinesWithTheSignsBeforeThem) { expect_pieces({"x", " {}\r\n\n", " y"}); }

TEST(V4Pretokenizer, DividesRunsOfSpaces) {
    expect_pieces({"a", " \n \n", "  ", " b", "   "});
    expect_pieces({"a", "\u3000\u3000", "\u3000b"});
    expect_pieces({"a", "\t", "\t", "!"});
    expect_pieces({"a", "   ", "7", "  ", "中"});
}

TEST(V4Pretokenizer, FollowsUnicode16) {
    expect_pieces({"a\u1c89b"});                     // a letter since 16.0
    expect_pieces({"\U00010d4012", "3"});            // a digit since 16.0
    expect_pieces({"a", "\ua7cfb"});                 // a letter only since 17.0
    expect_pieces({"a", " ", "\u180e\u180e", "!"});  // no longer a space
}

using Pair = std::pair<Token, Token>;

// Byte-pair encoding as defined. The merge of rank r makes the token alphabet + r % 4.
std::vector<Token> merge_by_definition(std::vector<Token> tokens, const std::vector<Pair>& list, Token alphabet) {
    while (true) {
        auto best = list.end();
        size_t place = 0;
        for (size_t i = 0; i + 1 < tokens.size(); ++i) {
            const auto found = std::find(list.begin(), best, Pair(tokens[i], tokens[i + 1]));
            if (found == best) continue;
            best = found;
            place = i;
        }
        if (best == list.end()) return tokens;
        tokens[place] = alphabet + static_cast<Token>(best - list.begin()) % 4;
        tokens.erase(tokens.begin() + static_cast<std::ptrdiff_t>(place) + 1);
    }
}

TEST(Merges, MatchTheDefinitionAtEveryLength) {
    constexpr Token alphabet_size = 3;
    std::mt19937 random(1);
    const auto below = [&](Token limit) { return std::uniform_int_distribution<Token>(0, limit - 1)(random); };
    for (int length = 0; length < 300; ++length) {
        // Unlike a trained list, these repeat pairs, make a token in several ways, and use it before it is made.
        std::vector<Pair> list;
        Merges merges;
        for (Token rank = 0; rank < 24; ++rank) {
            list.emplace_back(below(alphabet_size + 4), below(alphabet_size + 4));
            merges.add(list.back().first, list.back().second, alphabet_size + rank % 4);
        }
        std::vector<Token> tokens(length);
        std::ranges::generate(tokens, [&] { return below(alphabet_size); });
        const std::vector<Token> expected = merge_by_definition(tokens, list, alphabet_size);
        merges.apply(tokens);
        ASSERT_EQ(tokens, expected) << "length " << length;
    }
}

TEST(Tokenizer, MergesByRankWithinPieces) {
    const Tokenizer tokenizer(small_vocabulary({"b c", "a b", "Ġ a", "c Ġ"}));
    EXPECT_THAT(tokenizer.encode("abc ac", AddedTokens::Plain), ElementsAre('a', first_merged, first_merged + 2, 'c'));
    EXPECT_THAT(tokenizer.encode("c c", AddedTokens::Plain), ElementsAre('c', ' ', 'c'));
    EXPECT_EQ(tokenizer.bytes(first_merged + 2), " a");
    EXPECT_EQ(tokenizer.size(), first_merged + 4);
    EXPECT_EQ(tokenizer.bos(), bos_token);
    EXPECT_EQ(tokenizer.eos(), eos_token);
}

TEST(Tokenizer, RecognisesTheLongestAddedTokenOnlyWhenAsked) {
    const Tokenizer tokenizer(small_vocabulary());
    const std::string text = "<<é> <long><é> <l[eos]";
    EXPECT_THAT(tokenizer.encode(text, AddedTokens::Recognised),
                ElementsAre('<', long_tag, short_tag, ' ', '<', 'l', eos_token));
    EXPECT_EQ(tokenizer.encode(text, AddedTokens::Plain), byte_tokens(text));
    EXPECT_EQ(tokenizer.bytes(short_tag), "<é>");
    EXPECT_EQ(tokenizer.added_token("<é>"), short_tag);
    EXPECT_THAT([&] { return tokenizer.added_token("<é> "); }, Refuses("no token <é> "));
}

TEST(Tokenizer, KeepsBytesThatAreNotUtf8) {
    const Tokenizer tokenizer(small_vocabulary({"a a", "Ġ Ġ"}));
    const std::string_view bytes = "a1 \n!\x80\xbf\xc0\xc2\xa0\xe3\xed\xf0\xf4\xff";
    std::mt19937 random(2);
    for (int round = 0; round < 2000; ++round) {
        std::string text(random() % 24, 0);
        std::ranges::generate(text, [&] { return bytes[random() % bytes.size()]; });
        ASSERT_EQ(tokenizer.decode(tokenizer.encode(text, AddedTokens::Recognised)), text);
    }
}

TEST(Tokenizer, EncodesAMegabyteOfOneCharacter) {
    constexpr size_t size = 1 << 20;
    for (const auto& [character, s] : std::map<char, std::string>{{'a', "a"}, {' ', "Ġ"}, {'\n', "Ċ"}, {'<', "<"}}) {
        const Tokenizer tokenizer(small_vocabulary({fmt::format("{0} {0}", s), fmt::format("{0}{0} {0}{0}", s)}));
        std::vector<Token> expected(size / 4, first_merged + 1);
        expected.insert(expected.end(), {first_merged, character});
        EXPECT_TRUE(tokenizer.encode(std::string(size + 3, character), AddedTokens::Recognised) == expected) << s;
    }
}

TEST(Tokenizer, ALimitRefusesExactlyWhatExceedsIt) {
    const Tokenizer tokenizer(small_vocabulary({"a a", "aa aa", "aaaa a", "Ġ Ġ", "a b"}));
    const std::vector<std::string> parts{"a", "aaaaa", "aaaaaaaa", "b", " ", "  ", "1", "é", "<think>"};
    std::mt19937 random(3);
    for (int round = 0; round < 300; ++round) {
        std::string text;
        for (int count = 1 + int(random() % 12); count > 0; --count) text += parts[random() % parts.size()];
        const AddedTokens added = round % 2 == 0 ? AddedTokens::Plain : AddedTokens::Recognised;
        const std::vector<Token> all = tokenizer.encode(text, added);
        EXPECT_EQ(tokenizer.encode(text, added, all.size()), all);
        EXPECT_THROW((void)tokenizer.encode(text, added, all.size() - 1), TooManyTokens) << text;
    }
}

TEST(Tokenizer, DropsAByteThatTrainedVocabulariesLack) {
    const auto without = [](Token byte) {
        gguf::Metadata metadata = small_vocabulary();
        const std::vector<int64_t> read = *metadata.integers("tokenizer.ggml.token_type");
        std::vector<int32_t> types(read.begin(), read.end());
        types[byte] = 3;
        metadata.set("tokenizer.ggml.token_type", types);
        return Tokenizer(metadata);
    };
    EXPECT_THAT(without(0xf1).encode("a\U00040000", AddedTokens::Plain), ElementsAre('a', 0x80, 0x80, 0x80));
    EXPECT_THAT([&] { return without(0xf0); }, Refuses("no token for the byte 0xf0"));
}

TEST(Tokenizer, TakesItsChatFormatFromTheArchitectureOrElseThePretokenizer) {
    const auto is_v4 = [](const char* architecture, const char* pretokenizer) {
        gguf::Metadata metadata = small_vocabulary();
        metadata.erase("tokenizer.ggml.pre");
        if (architecture != nullptr) metadata.set("general.architecture", std::string(architecture));
        if (pretokenizer != nullptr) metadata.set("tokenizer.ggml.pre", std::string(pretokenizer));
        const Tokenizer tokenizer(metadata);
        EXPECT_EQ(tokenizer.starts_with_bos(), tokenizer.can_think());
        return tokenizer.can_think();
    };
    EXPECT_TRUE(is_v4(nullptr, nullptr));
    EXPECT_TRUE(is_v4("deepseek4", "refact"));
    EXPECT_TRUE(is_v4("other", "deepseek-v3"));
    EXPECT_FALSE(is_v4("granitemoe", nullptr));
    EXPECT_FALSE(is_v4(nullptr, "refact"));
}

TEST(Tokenizer, RefusesAnIdOutOfRange) {
    const Tokenizer tokenizer(small_vocabulary());
    EXPECT_THAT([&] { return tokenizer.bytes(-1); }, Refuses("token id -1 is out of range"));
    EXPECT_THAT([&] { return tokenizer.bytes(tokenizer.size()); }, Refuses("token id 265 is out of range"));
}

TEST(Tokenizer, RefusesAMissingKey) {
    for (const std::string key : {"model", "tokens", "token_type", "merges", "bos_token_id", "eos_token_id"}) {
        gguf::Metadata metadata = small_vocabulary();
        metadata.erase("tokenizer.ggml." + key);
        EXPECT_THAT([&] { return Tokenizer(metadata); }, Refuses("tokenizer.ggml." + key + " is missing"));
    }
}

TEST(Tokenizer, RefusesAnInconsistentVocabulary) {
    const auto with = [](const std::string& key, auto value) {
        gguf::Metadata metadata = small_vocabulary();
        metadata.set("tokenizer.ggml." + key, value);
        return [metadata] { return Tokenizer(metadata); };
    };
    EXPECT_THAT(with("model", std::string("llama")), Refuses("model is \"llama\""));
    EXPECT_THAT(with("pre", std::string("qwen2")),
                Refuses("pre is \"qwen2\", which is not one of those supported: joyai-llm, deepseek-v3, refact"));
    EXPECT_THAT(with("eos_token_id", uint32_t{265}), Refuses("eos_token_id is 265, but there are 265 tokens"));
    EXPECT_THAT(with("token_type", std::vector<int32_t>(3, 1)), Refuses("3 entries for 265 tokens"));
    EXPECT_THAT(with("token_type", std::vector<int32_t>(265, 1)), Refuses("tokens[258] is not a byte-level token"));
    EXPECT_THAT(with("token_type", std::vector<int32_t>(265, 3)), Refuses("no token for the byte 0x21"));
    EXPECT_THAT(with("merges", std::vector<std::string>{"ab"}), Refuses("merges[0] is not a pair"));
    EXPECT_THAT(with("merges", std::vector<std::string>{"a b"}), Refuses("merges[0] needs \"ab\""));
}

}  // namespace
}  // namespace tandem::test
