// residual = fma(scale, y, residual), and out = N(residual; norm). See AddNorm. A block takes one row, eight adjacent
// values a thread. The orders are those of sublayer_output.cuh and store_activations.cuh.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/family.h"
#include "ops/core/gpu/store_activations.cuh"
#include "ops/core/gpu/sublayer_output.cuh"

namespace tandem::ops::gpu {
namespace {

template <int MostThreads>
__global__ void __launch_bounds__(MostThreads, 1) add_norm_rows(const __grid_constant__ Announcing<AddNorm> p) {
    const AddNorm& op = p.op;
    release_next_kernel();
    const int row = int(blockIdx.x), column = int(threadIdx.x) * octet_width, width = op.out.width;
    const Octet weight = load_octet(op.norm + column);
    float* residual = op.residual + size_t(row) * width + column;
    wait_for_inputs();
    Octet x = load_octet(residual);
    if (op.finished.exists()) {
        x = {multiply_add(op.scale, sublayer_output(op.finished, row, width, column), x.low),
             multiply_add(op.scale, sublayer_output(op.finished, row, width, column + 4), x.high)};
        at<Octet>(residual) = x;
    }
    store_activations(op.out, row, column, normalise(x, weight, width, op.epsilon));
    announce(p.done);
}

}  // namespace

void run(const Queue& queue, const AddNorm& op) {
    // A smaller block has the registers to load all of its routes at once.
    constexpr int few_threads = 512, most_threads = max_norm_width / octet_width;
    const int row_threads = op.out.width / octet_width;
    launch_announcing(queue, row_threads <= few_threads ? add_norm_rows<few_threads> : add_norm_rows<most_threads>,
                      {{op.rows}, row_threads}, op);
}

}  // namespace tandem::ops::gpu
