#include "ops/core/cpu/weights.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "device/cpu/pages.h"
#include "formats/quant/dequantise.h"
#include "ops/core/checks.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu {
namespace {

using quant::Q8_0;

constexpr size_t segment_blocks = segment_width / Q8_0::weights;
static_assert(sizeof(InterleavedSegment) == lanes * segment_blocks * Q8_0::bytes, "a strip keeps its size and place");

// A range of a tensor's bytes that one thread loads.
struct Piece {
    const WeightLoad* weight;
    uint64_t offset, bytes;
};

size_t row_bytes_of(const gguf::Tensor& tensor) { return gguf::row_bytes(tensor.type, tensor.dims.at(0)); }

void interleave_strip(const std::byte* rows, size_t row_bytes, std::byte* to) {
    const size_t blocks = row_bytes / Q8_0::bytes;
    for (size_t block = 0; block < blocks; ++block) {
        InterleavedSegment& segment = reinterpret_cast<InterleavedSegment*>(to)[block / segment_blocks];
        const size_t group = block % segment_blocks;
        for (size_t lane = 0; lane < lanes; ++lane) {
            const std::byte* from = rows + lane * row_bytes + block * Q8_0::bytes;
            memcpy(&segment.scales[group][lane], from, 2);
            for (size_t word = 0; word < 8; ++word)
                memcpy(segment.codes[8 * group + word][lane], from + 2 + 4 * word, 4);
        }
    }
}

void load_piece(const Piece& piece, std::vector<std::byte>& buffer) {
    const gguf::Tensor& tensor = *piece.weight->tensor;
    std::byte* to = piece.weight->to + piece.offset;
    if (!is_interleaved(tensor.type, piece.weight->use)) {
        tensor.read(piece.offset, {to, piece.bytes});
        return;
    }
    const size_t row_bytes = row_bytes_of(tensor), strip_bytes = lanes * row_bytes;
    buffer.resize(round_up<size_t>(piece.bytes, strip_bytes));
    tensor.read(piece.offset, {buffer.data(), piece.bytes});
    std::fill(buffer.begin() + ptrdiff_t(piece.bytes), buffer.end(), std::byte{0});
    for (size_t at = 0; at < buffer.size(); at += strip_bytes) interleave_strip(buffer.data() + at, row_bytes, to + at);
}

}  // namespace

void check_product_width(const char* operation, std::string_view matrix, uint64_t inputs) {
    if (inputs > max_product_inputs)
        refuse("{}: {} has rows of {} weights; the CPU's limit is {}", operation, printable(matrix), inputs,
               max_product_inputs);
}

size_t stored_bytes(const gguf::Tensor& tensor, Use use) {
    check_weights(tensor, use);
    quant::input_block(tensor.type);  // refuses a type that cannot hold weights
    if (use != Use::Lookup) check_product_width("multiply", tensor.name, tensor.dims.at(0));
    if (use != Use::Product && tensor.mapped != nullptr) return 0;
    return is_interleaved(tensor.type, use) ? round_up<size_t>(tensor.bytes, lanes * row_bytes_of(tensor))
                                            : tensor.bytes;
}

void load_weights(device::cpu::ThreadPool& pool, std::span<const WeightLoad> weights, const Progress& progress) {
    std::vector<Piece> pieces;
    uint64_t total = 0;
    for (const WeightLoad& weight : weights) {
        const gguf::Tensor& tensor = *weight.tensor;
        if (stored_bytes(tensor, weight.use) == 0) continue;
        const uint64_t step = round_up(huge_page_bytes, lanes * row_bytes_of(tensor));
        for (uint64_t offset = 0; offset < tensor.bytes; offset += step)
            pieces.push_back({&weight, offset, std::min(step, tensor.bytes - offset)});
        total += tensor.bytes;
    }

    std::vector<std::vector<std::byte>> buffers(pool.size());
    std::atomic<uint64_t> done = 0;
    pool.run(int(pieces.size()), [&](int task, int thread) {
        load_piece(pieces[task], buffers[thread]);
        const uint64_t so_far = done += pieces[task].bytes;
        if (thread == 0 && so_far < total && progress) progress(so_far, total);
    });
    if (total > 0 && progress) progress(total, total);
}

}  // namespace tandem::ops::cpu
