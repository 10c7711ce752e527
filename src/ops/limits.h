// The largest sizes that operations will be asked for. A back end sizes its scratch by them.
#pragma once

#include <cstddef>
#include <optional>
#include "ops/deepseek/limits.h"
#include "ops/gqa/limits.h"

namespace tandem::ops {

struct Limits {
    int rows = 0, context = 0;
    int width = 0, vocabulary = 0;
    int experts = 0, experts_used = 0, expert_width = 0;
    size_t approximate_weights = 0;  // of one matrix in an approximate Multiply

    // A family's limits are present if the model uses that family.
    std::optional<ops::deepseek::Limits> deepseek{};
    std::optional<ops::gqa::Limits> gqa{};
};

}  // namespace tandem::ops
