// Accept: a block takes a run, and one thread writes each of the drafter's rows.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/deepseek/gpu/family.h"

namespace tandem::ops::deepseek::gpu {
namespace {

// Later kernels read the rows before they wait, so they must not start until these are written.
__global__ void accept_rows(const Accept op) {
    wait_for_inputs();
    op.write(int(blockIdx.x), int(threadIdx.x));
    __threadfence();
}

}  // namespace

void run(const Queue& queue, const Accept& op) { queue.stream.launch(accept_rows, {{op.run_count}, op.block}, op); }

}  // namespace tandem::ops::deepseek::gpu
