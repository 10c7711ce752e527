// The cuts that no BPE merge crosses.
#pragma once

#include <string_view>
#include <vector>

namespace tandem::text {

// Consecutive pieces that cover `text`, by the three passes of docs/chat-format.md. Bytes that are not UTF-8 count as
// control characters.
std::vector<std::string_view> pretokenize(std::string_view text);

}  // namespace tandem::text
