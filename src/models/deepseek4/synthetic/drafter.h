// A drafter of the right shape for a model, whose drafts are noise.
#pragma once

#include "models/deepseek4/drafter_file.h"

namespace tandem::models::deepseek4 {

// Its three layers have the weights of the target's last scored ones, and so their types and routing skew. The heads
// are random, in the types of ds4's file. The target must outlive it.
gguf::Container make_synthetic_drafter(const gguf::Container& target, const Config& config,
                                       const DrafterDialect& dialect);
// The same for a target of V4.
inline gguf::Container make_synthetic_drafter(const gguf::Container& target, const DrafterDialect& dialect) {
    return make_synthetic_drafter(target, read_config(target), dialect);
}

}  // namespace tandem::models::deepseek4
