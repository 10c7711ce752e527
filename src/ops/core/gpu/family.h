// The launchers of the core operations.
#pragma once

#include "ops/backends/gpu/queue.h"
#include "ops/core/gpu/sizes.h"
#include "ops/core/operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops::gpu {

void add_core_kernels(KernelTable& table, const Queue& queue);

void run(const Queue& queue, const Embed& op);
void run(const Queue& queue, const LookUp& op);
void run(const Queue& queue, const AddNorm& op);
void run(const Queue& queue, const Multiply& op);
void run(const Queue& queue, const Quantise& op);
void run(const Queue& queue, const Route& op);
void run(const Queue& queue, const Activate& op);
void run(const Queue& queue, const RunExperts& op);
void run(const Queue& queue, const Sample& op);
void run(const Queue& queue, const Score& op);

class LibraryGemm;
void run_approximately(const Queue& queue, const LibraryGemm& library, const Multiply& op);

// Repacks `rows` rows in the file's layout into tiles.
void repack(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to);
// Repacks adjacent matrices of whole tiles. Those whose entry in `experts` is no_expert are left out.
void repack_present(const Stream& stream, const Matrix& matrices, const int32_t* experts, std::byte* to);
// The reverse of repack, for whole tiles of a quantised type that prepare_restore has seen.
void restore(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to);
void prepare_restore(const Queue& queue, gguf::TensorType type);

}  // namespace tandem::ops::gpu
