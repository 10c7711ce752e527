// What a drafter needs between the target's operations: accept and look_up.
#include "ops/core/gpu/look_up_weight.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int look_up_threads = 256;

// Later kernels read the rows before they wait, so they must not start until these are written.
__global__ void accept_rows(const Accept op) {
    wait_for_inputs();
    op.write(int(threadIdx.x));
    __threadfence();
}

__global__ void look_up_row(const LookUp op) {
    begin_kernel();
    for (int column = int(threadIdx.x); column < op.table.inputs; column += look_up_threads)
        op.out[column] = look_up_weight(op.table, *op.token, column);
}

}  // namespace

void run(const Queue& queue, const Accept& op) { queue.stream.launch(accept_rows, {{1}, op.block}, op); }

void run(const Queue& queue, const LookUp& op) { queue.stream.launch(look_up_row, {{1}, look_up_threads}, op); }

}  // namespace tandem::ops::gpu
