// Keeps a reply from ending before it has a number of tokens.
#pragma once

#include <memory>
#include <vector>

#include "tandem/text/guide.h"

namespace tandem::server {

// `guide` may be null, and otherwise must give its mask as bits. Where it allows nothing but an end, the reply ends.
std::shared_ptr<text::Guide> with_min_tokens(std::shared_ptr<text::Guide> guide, std::vector<text::Token> end_tokens,
                                             int count);

}  // namespace tandem::server
