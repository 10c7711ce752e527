// What the kernels offer to the back end: a launcher for each operation.
#pragma once

#include "backend/gpu/runtime.h"
#include "backend/gpu/sizes.h"
#include "backend/gpu/turns.h"
#include "backend/tile_choices.h"

namespace tandem::backend::gpu {

// Operations that use the scratch run one after another, so each may use all of it.
struct Queue {
    const Device& device;
    const Stream& stream;
    Turns& turns;
    std::byte* scratch;
    size_t scratch_bytes;
    const TileChoices& tiles;

    // Refuses an operation that took more from the scratch than the prepared limits allowed for.
    void check_fits(const char* operation, const Arena& taken) const;
};

void run(const Queue& queue, const Embed& op);
void run(const Queue& queue, const MixStreams& op);
void run(const Queue& queue, const Multiply& op);
void run(const Queue& queue, const MakeOperand& op);
void run(const Queue& queue, const StoreKeys& op);
void run(const Queue& queue, const SelectKeys& op);
void run(const Queue& queue, const Attend& op);
void run(const Queue& queue, const Remember& op);
void run(const Queue& queue, const Route& op);
void run(const Queue& queue, const Activate& op);
void run(const Queue& queue, const RunExperts& op);
void run(const Queue& queue, const Sample& op);
void run(const Queue& queue, const Accept& op);
void run(const Queue& queue, const LookUp& op);
void run(const Queue& queue, const Fork& op);
void run(const Queue& queue, const Borrow& op);
void run(const Queue& queue, const Await& op);
void run(const Queue& queue, const Raise& op);
void run(const Queue& queue, const CopyRows& op);

class LibraryProduct;
void run_approximately(const Queue& queue, const LibraryProduct& library, const Multiply& op);

// Turns `rows` rows in the file's layout into tiles.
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

}  // namespace tandem::backend::gpu
