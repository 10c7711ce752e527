// Stands in for a model that picks tokens at random under a guide.
#pragma once

#include <random>
#include <vector>

#include "tandem/text/guide.h"
#include "tandem/text/tokenizer.h"

namespace tandem::test {

// Samples each token among those that the mask leaves, up to EOS or `most` tokens. It leans towards tokens that close
// something, so that most walks end. Fails if the mask leaves nothing, or if `review` disagrees with it.
std::vector<text::Token> random_walk(text::Guide& guide, const text::Tokenizer& tokenizer, std::mt19937& random,
                                     size_t most);

}  // namespace tandem::test
