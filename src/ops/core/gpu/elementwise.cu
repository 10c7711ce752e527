// The operations that only move or reshape a row: embed, look_up, quantise and activate. blockIdx.x is the row of the
// step. The norm's order is that of store_activations.cuh.
#include "ops/backends/gpu/dependent_launch.cuh"
#include "ops/core/gpu/look_up_weight.cuh"
#include "ops/core/gpu/store_activations.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int threads = 256;

TANDEM_DEVICE int thread_column() { return int(blockIdx.y * blockDim.x + threadIdx.x); }

__global__ void embed_rows(const Embed op) {
    begin_kernel();
    const Row row = op.rows.at[blockIdx.x];
    const int width = op.table.inputs;
    const int column = thread_column();
    if (column == 0 && op.stores_token) token_at(row, row.position) = row.token;
    if (column >= width) return;
    const float value = look_up_weight(op.table, row.token, column) * op.scale;
    for (int copy = 0; copy < op.copies; ++copy)
        op.out[(size_t(blockIdx.x) * op.copies + copy) * width + column] = value;
}

__global__ void look_up_rows(const LookUp op) {
    begin_kernel();
    for (int column = int(threadIdx.x); column < op.table.inputs; column += threads)
        op.out.row(int(blockIdx.x))[column] = look_up_weight(op.table, op.row_of(int(blockIdx.x)), column);
}

__global__ void __launch_bounds__(1024) quantise_rows(const Announcing<Quantise> p) {
    const Quantise& op = p.op;
    release_next_kernel();
    const int column = thread_column() * octet_width;
    Octet weight{};
    if (op.norm_weight != nullptr) weight = load_octet(op.norm_weight + column);
    wait_for_inputs();
    if (column >= op.out.width) return;
    Octet x = load_octet(op.input.data + size_t(blockIdx.x) * op.input.stride + column);
    if (op.norm_weight != nullptr) x = normalise(x, weight, op.out.width, op.epsilon);
    store_activations(op.out, int(blockIdx.x), column, x);
    announce(p.done);
}

__global__ void activate_rows(const Announcing<Activate> p) {
    const Activate& op = p.op;
    begin_kernel();
    const int column = thread_column() * octet_width;
    if (column >= op.out.width) return;
    const Octet gate = load_octet(op.gate.data + size_t(blockIdx.x) * op.gate.stride + column);
    const Octet up = load_octet(op.up.data + size_t(blockIdx.x) * op.up.stride + column);
    const auto join = [&](float4 g, float4 u) {
        return float4{swiglu(g.x, u.x, op.clamp), swiglu(g.y, u.y, op.clamp), swiglu(g.z, u.z, op.clamp),
                      swiglu(g.w, u.w, op.clamp)};
    };
    store_activations(op.out, int(blockIdx.x), column, {join(gate.low, up.low), join(gate.high, up.high)});
    announce(p.done);
}

LaunchShape by_octets(int rows, int width) { return {{rows, divide_up(width, threads * octet_width)}, threads}; }

}  // namespace

void run(const Queue& queue, const Embed& op) {
    queue.stream.launch(embed_rows, {{op.rows.count, divide_up(op.table.inputs, threads)}, threads}, op);
}

void run(const Queue& queue, const LookUp& op) { queue.stream.launch(look_up_rows, {{op.rows}, threads}, op); }

void run(const Queue& queue, const Quantise& op) {
    const LaunchShape whole_rows{{op.rows}, op.out.width / octet_width};
    launch_announcing(queue, quantise_rows, op.norm_weight != nullptr ? whole_rows : by_octets(op.rows, op.out.width),
                      op);
}

void run(const Queue& queue, const Activate& op) {
    launch_announcing(queue, activate_rows, by_octets(op.rows, op.out.width), op);
}

}  // namespace tandem::ops::gpu
