// A vocabulary small enough to work out by eye.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "tandem/gguf/metadata.h"
#include "tandem/text/token.h"

namespace tandem::test {

// Ids 0 to 255 are the bytes. The added tokens follow, then one token for each merge, in order.
enum : text::Token {
    kBos = 256,
    kEos,
    kUser,
    kAssistant,
    think_open,
    kThinkClose,
    kDsml,
    kTag,
    long_tag,
    first_merged
};

// `merges` are in the file's spelling, as in "Ġ a".
gguf::Metadata small_vocabulary(const std::vector<std::string>& merges = {});

std::vector<text::Token> byte_tokens(std::string_view text);

// Matches a function that throws a one-line InputError containing `cause`.
inline auto Refuses(const std::string& cause) {
    using testing::HasSubstr;
    return testing::ThrowsMessage<InputError>(testing::AllOf(HasSubstr(cause), testing::Not(HasSubstr("\n"))));
}

}  // namespace tandem::test
