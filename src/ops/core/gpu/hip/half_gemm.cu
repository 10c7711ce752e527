// The GEMM of binary16 matrices for the approximate modes, as a kernel of our own, so that the module needs
// only the runtime. See HalfGemm for the formula.
//
// A block takes 128 rows by 128 outputs and a warp 64 by 32 of them, in WMMA's own layout, so no value changes lanes.
// Both sides pass through shared memory 32 inputs at a time, while the next 32 are on their way to registers.
//
// Order: one chain of MMA instructions over ascending inputs.
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/library_gemm.h"

namespace tandem::ops::gpu {
namespace {

struct HalfBlock {
    static constexpr int side = 128, depth = 32, threads = 2 * side;
    static constexpr int row_tiles = 4, output_tiles = 2;  // of a warp

    // The padding spreads a warp's reads over the banks.
    alignas(16) uint16_t input[side][depth + 8], weights[side][depth + 8];
};

__global__ void __launch_bounds__(HalfBlock::threads) multiply_half_rows(const HalfGemm p) {
    constexpr amd::Generation generation = amd::Wave::generation;
    using Activations = amd::Words<amd::operand_words<generation, amd::Element::Half>>;
    __shared__ HalfBlock block;
    begin_kernel();
    const int first_row = int(blockIdx.x) * block.side, first_output = int(blockIdx.y) * block.side;
    const int group = int(blockIdx.z), lane = lane_index();

    // A thread fetches 16 values of one row of each side. Rows beyond the end repeat the last.
    const int own = int(threadIdx.x) / 2, offset = int(threadIdx.x) % 2 * 16;
    const uint16_t* input = p.input + (size_t(min(first_row + own, p.rows - 1)) * p.groups + group) * p.inputs + offset;
    const uint16_t* weights =
        p.weights + (size_t(group) * p.outputs + min(first_output + own, p.outputs - 1)) * p.inputs + offset;
    uint4 next[4];
    const auto fetch = [&](int first) {
#pragma unroll
        for (int i = 0; i < 4; ++i) next[i] = load_weights(&at<uint4>((i < 2 ? input : weights) + first + i % 2 * 8));
    };
    const auto operand = [&](const uint16_t(*rows)[HalfBlock::depth + 8], int first) {
        return read_unaligned<Activations>(
            __builtin_assume_aligned(&rows[lane % 16][first + amd::first_operand_value<generation>(lane)], 16));
    };

    const int warp_row = warp_index() / 4 * 16 * block.row_tiles,
              warp_output = warp_index() % 4 * 16 * block.output_tiles;
    amd::Words<8> sums[HalfBlock::row_tiles][HalfBlock::output_tiles] = {};
    fetch(0);
    for (int first = 0; first < p.inputs; first += block.depth) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < 4; ++i)
            at<uint4>(&(i < 2 ? block.input : block.weights)[own][offset + i % 2 * 8]) = next[i];
        __syncthreads();
        if (first + block.depth < p.inputs) fetch(first + block.depth);
#pragma unroll
        for (int step = 0; step < block.depth; step += 16) {
#pragma unroll
            for (int i = 0; i < block.row_tiles * block.output_tiles; ++i) {
                const int r = i / block.output_tiles, o = i % block.output_tiles;
                sums[r][o] = amd::Wave().multiply<amd::Element::Half>(
                    operand(block.input + warp_row + 16 * r, step), operand(block.weights + warp_output + 16 * o, step),
                    sums[r][o]);
            }
        }
    }

#pragma unroll
    for (int i = 0; i < block.row_tiles * block.output_tiles * 8; ++i) {
        const int r = i / 8 / block.output_tiles, o = i / 8 % block.output_tiles;
        const int row = first_row + warp_row + 16 * r + amd::result_row<generation>(lane, i % 8);
        const int output = first_output + warp_output + 16 * o + lane % 16;
        if (row < p.rows && output < p.outputs)
            p.out.data[size_t(row) * p.out.stride + group * p.outputs + output] = float_of(sums[r][o].at[i % 8]);
    }
}

}  // namespace

// This GEMM is part of the module, and has no state.
void LibraryGemm::require() {}
LibraryGemm::LibraryGemm(const Gpu& /*device*/) {}

void LibraryGemm::run(const Stream& stream, const HalfGemm& p) const {
    const Extent blocks{divide_up(p.rows, HalfBlock::side), divide_up(p.outputs, HalfBlock::side), p.groups};
    stream.launch(multiply_half_rows, {blocks, HalfBlock::threads}, p);
}

}  // namespace tandem::ops::gpu
