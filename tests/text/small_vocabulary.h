// A vocabulary small enough to work out by eye.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "tandem/gguf/metadata.h"
#include "tandem/text/token.h"
#include "text/pretokenizer.h"

namespace tandem::test {

// Ids 0 to 255 are the bytes. The added tokens follow, then one token for each merge, in order.
enum : text::Token {
    bos_token = 256,
    eos_token,
    user_token,
    assistant_token,
    think_open,
    think_close,
    dsml_token,
    short_tag,
    long_tag,
    first_merged
};

// `merges` are in the file's spelling, as in "Ġ a".
gguf::Metadata small_vocabulary(const std::vector<std::string>& merges = {});

// This one has Granite's control tokens where the other has V4's, and its BOS is its EOS.
enum : text::Token { role_start = user_token, role_end, call_token = dsml_token };
gguf::Metadata small_granite_vocabulary(const std::vector<std::string>& merges = {});

std::vector<text::Token> byte_tokens(std::string_view text);

std::vector<std::string_view> pieces_of(text::Pretokenizer pretokenize, std::string_view text);

// Matches a function that throws a one-line InputError containing `cause`.
inline auto Refuses(const std::string& cause) {
    using testing::HasSubstr;
    return testing::ThrowsMessage<InputError>(testing::AllOf(HasSubstr(cause), testing::Not(HasSubstr("\n"))));
}

}  // namespace tandem::test
