#include "ops/backends/gpu/loader.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include "ops/backends/gpu/sizes.h"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {
namespace {

struct Piece {
    const WeightLoad* weight;
    uint64_t offset, bytes;
};

uint64_t row_bytes_of(const gguf::Tensor& tensor) { return gguf::row_bytes(tensor.type, tensor.dims[0]); }

std::vector<Piece> cut_into_pieces(std::span<const WeightLoad> weights) {
    std::vector<Piece> pieces;
    for (const WeightLoad& weight : weights) {
        const gguf::Tensor& tensor = *weight.tensor;
        const uint64_t unit = is_tiled(tensor.type, weight.use) ? tile_rows * row_bytes_of(tensor) : 1;
        const uint64_t step = loader_piece_bytes / unit * unit;
        for (uint64_t offset = 0; offset < tensor.bytes; offset += step)
            pieces.push_back({&weight, offset, std::min(step, tensor.bytes - offset)});
    }
    return pieces;
}

// Tiles are as large as their rows in the file, so a piece keeps its offset.
void load_piece(const Piece& piece, const Stream& stream, std::byte* pinned, std::byte* staging) {
    const gguf::Tensor& tensor = *piece.weight->tensor;
    std::byte* to = piece.weight->to + piece.offset;
    tensor.read(piece.offset, {pinned, piece.bytes});
    if (is_tiled(tensor.type, piece.weight->use)) {
        stream.upload(staging, pinned, piece.bytes);
        repack(stream, tensor.type, int(tensor.dims[0]), int(piece.bytes / row_bytes_of(tensor)), staging, to);
    } else {
        stream.upload(to, pinned, piece.bytes);
    }
    stream.wait();
}

}  // namespace

void load_weights(const Gpu& device, std::span<const WeightLoad> weights, std::byte* staging,
                  const Progress& progress) {
    const std::vector<Piece> pieces = cut_into_pieces(weights);
    uint64_t total = 0;
    for (const Piece& piece : pieces) total += piece.bytes;
    const size_t threads = std::min<size_t>(std::clamp(std::thread::hardware_concurrency(), 1U, most_loader_threads),
                                            divide_up<uint64_t>(total, loader_piece_bytes));
    if (threads == 0) return;
    const Memory pinned = device.allocate_pinned(threads * loader_piece_bytes);

    std::atomic<size_t> next = 0;
    std::atomic<uint64_t> done = 0;
    // After a failure on any thread, the others take no more pieces.
    const auto or_stop_all = [&](const auto& work) {
        try {
            work();
        } catch (...) {
            next = pieces.size();
            throw;
        }
    };
    const auto take_pieces = [&](size_t thread) {
        or_stop_all([&] {
            const Stream stream(device);
            for (size_t i = next++; i < pieces.size(); i = next++) {
                load_piece(pieces[i], stream, pinned.get() + thread * loader_piece_bytes,
                           staging + thread * loader_piece_bytes);
                done += pieces[i].bytes;
            }
        });
    };
    std::vector<std::future<void>> workers;
    or_stop_all([&] {
        for (size_t thread = 0; thread < threads; ++thread)
            workers.push_back(std::async(std::launch::async, take_pieces, thread));
        for (std::future<void>& worker : workers) {
            while (worker.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
                if (progress) progress(done, total);
            worker.get();
        }
    });
    if (progress) progress(total, total);
}

}  // namespace tandem::ops::gpu
