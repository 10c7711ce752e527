// What the kernels offer to the back end: a launcher for each operation.
#pragma once

#include "device/gpu/dependent_launch.h"
#include "device/gpu/runtime.h"
#include "ops/backends/gpu/sizes.h"
#include "ops/tile_choices.h"

namespace tandem::ops::gpu {

// Operations that use the scratch run one after another, so each may use all of it.
struct Queue {
    const Device& device;
    const Stream& stream;
    DependentLaunch& turns;
    std::byte* scratch;
    size_t scratch_bytes;
    const TileChoices& tiles;

    // Refuses an operation that took more from the scratch than the prepared limits allowed for.
    void check_fits(const char* operation, const Arena& taken) const;
};

void run(const Queue& queue, const Embed& op);
void run(const Queue& queue, const MixStreams& op);
void run(const Queue& queue, const Multiply& op);
void run(const Queue& queue, const Quantise& op);
void run(const Queue& queue, const StoreKeys& op);
void run(const Queue& queue, const SelectKeys& op);
void run(const Queue& queue, const Attend& op);
void run(const Queue& queue, const AppendKv& op);
void run(const Queue& queue, const Route& op);
void run(const Queue& queue, const Activate& op);
void run(const Queue& queue, const RunExperts& op);
void run(const Queue& queue, const Sample& op);
void run(const Queue& queue, const Accept& op);
void run(const Queue& queue, const LookUp& op);
void run(const Queue& queue, const Dispatch& op);
void run(const Queue& queue, const FetchExperts& op);
void run(const Queue& queue, const Await& op);
void run(const Queue& queue, const Raise& op);
void run(const Queue& queue, const CopyRows& op);

class LibraryGemm;
void run_approximately(const Queue& queue, const LibraryGemm& library, const Multiply& op);

// DependentLaunch `rows` rows in the file's layout into tiles.
void repack(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to);
// The same for matrices side by side, of whole tiles. Those whose entry in `experts` is no_expert are left out.
void repack_present(const Stream& stream, const Matrix& matrices, const int32_t* experts, std::byte* to);
// The reverse of repack, for whole tiles of a quantised type that the device has learnt.
void restore(const Stream& stream, gguf::TensorType type, int inputs, int rows, const std::byte* from, std::byte* to);
void learn_to_restore(const Queue& queue, gguf::TensorType type);

void clear_counter(const Stream& stream, uint32_t* counter);
void stamp_time(const Stream& stream, uint64_t* nanoseconds);
// Reads every byte, for measuring how long that takes.
void read_through(const Queue& queue, std::byte* memory, size_t bytes);
const void* any_kernel();

}  // namespace tandem::ops::gpu
