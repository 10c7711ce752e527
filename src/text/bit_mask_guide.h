// A guide whose mask of logits follows from its mask of bits.
#pragma once

#include <limits>
#include <vector>

#include "tandem/text/guide.h"

namespace tandem::text {

class BitMaskGuide : public Guide {
public:
    void mask(std::span<float> logits) final {
        std::vector<uint32_t> allowed((logits.size() + 31) / 32);
        (void)mask_bits(allowed);
        for (size_t token = 0; token < logits.size(); ++token) {
            if ((allowed[token / 32] >> (token % 32) & 1) == 0) logits[token] = -std::numeric_limits<float>::infinity();
        }
    }
};

}  // namespace tandem::text
