// The shapes and strides of the core operations that every fast back end supports. Each check refuses others.
#pragma once

#include "formats/gguf/tensor.h"
#include "ops/core/operations.h"
#include "ops/limits.h"

namespace tandem::ops {

// Output rows in each group of a grouped product are a multiple of this.
constexpr int group_output_unit = 64;
constexpr int max_norm_width = 8192;  // of a normalised row
constexpr int max_experts = 1024;
constexpr int max_experts_used = 8;

void check_weights(const gguf::Tensor& tensor, Use use);
void check(const Limits& limits);

// `forms` is what the back end's forms_for gives for the matrix.
void check_input(const char* operation, const Activations& input, const Matrix& matrix, unsigned forms);
void check_codebooks(const char* operation, const Matrix& matrix);

void check(const AddNorm& op);
void check(const Multiply& op);
void check(const Quantise& op);
void check(const Route& op);
void check(const Activate& op);
void check(const RunExperts& op);
void check(const Sample& op);
void check(const Score& op);

}  // namespace tandem::ops
