// What a drafter needs between the target's operations: accept and look_up.
#include "backend/gpu/kernels/warp.cuh"
#include "quant/types.h"

namespace tandem::backend::gpu {
namespace {

constexpr int look_up_threads = 256;

__global__ void accept_rows(const Accept op) {
    begin_kernel();
    op.write(int(threadIdx.x));
}

template <class T>
__global__ void look_up_row(const LookUp op) {
    begin_kernel();
    const int width = op.table.inputs;
    const auto* row =
        reinterpret_cast<const uint8_t*>(op.table.data) + size_t(*op.token) * (width / T::weights) * T::bytes;
    for (int column = int(threadIdx.x); column < width; column += look_up_threads)
        op.out[column] = quant::weight<T>(row, column);
}

}  // namespace

void run(const Queue& queue, const Accept& op) { queue.stream.launch(accept_rows, {{1}, op.block}, op); }

void run(const Queue& queue, const LookUp& op) {
    quant::with_type(op.table.type, [&]<class T>(T) {
        queue.stream.launch(look_up_row<T>, {{1}, look_up_threads}, op);
    });
}

}  // namespace tandem::backend::gpu
