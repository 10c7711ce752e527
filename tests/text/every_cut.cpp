#include "every_cut.h"

#include <gtest/gtest.h>

#include "text/markup.h"
#include "text/reply_reader.h"

namespace tandem::test {
namespace {

// Readers keep their events until asked, so equal readers have also said the same.
void read_stretch(text::ReplyReader& reader, std::string_view bytes) {
    std::vector<text::ReplyReader> at{reader};
    for (size_t end = 1; end <= bytes.size(); ++end) {
        reader.bytes(bytes.substr(end - 1, 1));
        for (size_t start = 0; start + 1 < end; ++start) {
            text::ReplyReader jumped = at[start];
            jumped.bytes(bytes.substr(start, end - start));
            ASSERT_TRUE(jumped == reader) << "bytes " << start << " to " << end << " of " << bytes;
        }
        at.push_back(reader);
    }
}

}  // namespace

WholeReply parse_every_cut(const text::Tokenizer& tokenizer, std::span<const text::Token> tokens,
                           const text::Prompt& prompt, const std::vector<text::Tool>& tools,
                           const std::vector<std::string>& stops) {
    text::ReplyReader reader(prompt, tools, stops);
    std::string stretch;
    for (const text::Token token : tokens) {
        if (!tokenizer.is_added(token)) {
            stretch += tokenizer.bytes(token);
            continue;
        }
        read_stretch(reader, std::exchange(stretch, {}));
        if (tokenizer.bytes(token) == text::markup::kThinkClose) reader.think_close();
        if (tokenizer.bytes(token) == text::markup::kDsml) reader.dsml();
    }
    read_stretch(reader, stretch);
    reader.finish();

    WholeReply reply;
    reply.add(reader.take_events());
    EXPECT_EQ(parse_whole(text::ReplyParser(tokenizer, prompt, tools, stops), tokens), reply);
    return reply;
}

}  // namespace tandem::test
