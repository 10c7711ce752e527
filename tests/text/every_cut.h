// Parses an output under every way of cutting it into tokens.
#pragma once

#include "whole_reply.h"

namespace tandem::test {

// There are 2^n cuts of n bytes, so this goes by induction. For each i < j between two control tokens, it checks that
// bytes i to j in one piece take the reader from the state that single bytes reach at i to the one they reach at j,
// with the same events. So every cut gives the reply that is returned. `tokens` gives the bytes and the control tokens.
// `Reader` is that of the tokenizer's chat format.
template <class Reader>
WholeReply parse_every_cut(const text::Tokenizer& tokenizer, std::span<const text::Token> tokens,
                           const text::Prompt& prompt, const std::vector<text::Tool>& tools,
                           const std::vector<std::string>& stops);

}  // namespace tandem::test
