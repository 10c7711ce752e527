// The shapes and strides of grouped-query attention that every fast back end supports. Each check refuses others.
#pragma once

#include "ops/gqa/operations.h"

namespace tandem::ops::gqa {

constexpr int max_head_width = 128;
constexpr int max_group = 16;  // query heads for each KV head

void check(const Limits& limits);
void check(const AppendKv& op);
void check(const Attend& op);

}  // namespace tandem::ops::gqa
