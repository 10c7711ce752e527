// Loads weights for the CPU, and chooses their layout.
//
// Experts and look-up tables are most of a model. They keep the file's layout and are used where they are mapped.
// Dense matrices are read at every step, so they are copied into huge pages: Q8_0 as InterleavedSegment, with the last
// strip filled with zeros, and other types as they are.
#pragma once

#include "device/cpu/thread_pool.h"
#include "ops/backend.h"

namespace tandem::ops::cpu {

inline bool is_interleaved(gguf::TensorType type, Use use) {
    return use == Use::Product && type == gguf::TensorType::Q8_0;
}

// Refuses a matrix whose input rows would not fit a thread's workspace.
void check_product_width(const char* operation, std::string_view matrix, uint64_t inputs);

size_t stored_bytes(const gguf::Tensor& tensor, Use use);
void load_weights(device::cpu::ThreadPool& pool, std::span<const WeightLoad> weights, const Progress& progress);

}  // namespace tandem::ops::cpu
