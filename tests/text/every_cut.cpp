#include "every_cut.h"

#include <gtest/gtest.h>

#include "text/deepseek4/reader.h"
#include "text/granite/reader.h"

namespace tandem::test {
namespace {

// Readers keep their events until asked, so equal readers have also said the same.
template <class Reader>
void read_stretch(Reader& reader, std::string_view bytes) {
    std::vector<Reader> at{reader};
    for (size_t end = 1; end <= bytes.size(); ++end) {
        reader.bytes(bytes.substr(end - 1, 1));
        for (size_t start = 0; start + 1 < end; ++start) {
            Reader jumped = at[start];
            jumped.bytes(bytes.substr(start, end - start));
            ASSERT_TRUE(jumped == reader) << "bytes " << start << " to " << end << " of " << bytes;
        }
        at.push_back(reader);
    }
}

}  // namespace

template <class Reader>
WholeReply parse_every_cut(const text::Tokenizer& tokenizer, std::span<const text::Token> tokens,
                           const text::Prompt& prompt, const std::vector<text::Tool>& tools,
                           const std::vector<std::string>& stops) {
    Reader reader(prompt, tools, stops);
    std::string stretch;
    for (const text::Token token : tokens) {
        if (!tokenizer.is_added(token)) {
            stretch += tokenizer.bytes(token);
            continue;
        }
        read_stretch(reader, std::exchange(stretch, {}));
        reader.control(tokenizer.bytes(token));
    }
    read_stretch(reader, stretch);
    reader.finish();

    WholeReply reply;
    reply.add(reader.take_events());
    EXPECT_EQ(parse_whole(text::ReplyParser(tokenizer, prompt, tools, stops), tokens), reply);
    return reply;
}

template WholeReply parse_every_cut<text::deepseek4::Reader>(const text::Tokenizer&, std::span<const text::Token>,
                                                             const text::Prompt&, const std::vector<text::Tool>&,
                                                             const std::vector<std::string>&);
template WholeReply parse_every_cut<text::granite::Reader>(const text::Tokenizer&, std::span<const text::Token>,
                                                           const text::Prompt&, const std::vector<text::Tool>&,
                                                           const std::vector<std::string>&);

}  // namespace tandem::test
