// V4.1's DSpark drafter in double precision, written from its specification. It shares no arithmetic with the engine.
#pragma once

#include <vector>

#include "formats/gguf/container.h"

namespace tandem::test {

struct PlainDraft {
    std::vector<int32_t> tokens;
    std::vector<std::vector<float>> logits;  // of each token
    std::vector<float> confidences;
};

// `taps` has, for each position so far, the means of the tapped streams side by side. `anchor` is the token after them.
PlainDraft plain_v41_draft(const gguf::Container& target, const gguf::Container& drafter,
                           const std::vector<std::vector<double>>& taps, int32_t anchor, bool rounds);

}  // namespace tandem::test
