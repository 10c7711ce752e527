#include "kv/model_digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "base/error.h"
#include "base/watched_file.h"
#include "kv/files.h"

namespace tandem::kv {
namespace {

constexpr uint64_t sample_bytes = 1024, piece_bytes = uint64_t{4} << 20, least_noted_bytes = uint64_t{64} << 20;
constexpr int reading_threads = 8;

Digest weights_of(const gguf::Container& model) {
    struct Piece {
        const gguf::Tensor* tensor;
        uint64_t offset;
    };
    std::vector<Piece> pieces;
    for (const gguf::Tensor& tensor : model.tensors)
        for (uint64_t offset = 0; tensor.mapped != nullptr && offset < tensor.bytes; offset += piece_bytes)
            pieces.push_back({&tensor, offset});

    std::vector<XXH128_hash_t> sums(pieces.size());
    std::atomic<size_t> next = 0;
    const auto read_pieces = [&] {
        std::vector<std::byte> buffer(piece_bytes);
        for (size_t i = next++; i < pieces.size(); i = next++) {
            const auto [tensor, offset] = pieces[i];
            const std::span bytes(buffer.data(), std::min(piece_bytes, tensor->bytes - offset));
            tensor->read(offset, bytes);
            sums[i] = XXH3_128bits(bytes.data(), bytes.size());
        }
    };
    std::vector<std::future<void>> readers(reading_threads);
    for (std::future<void>& reader : readers) reader = std::async(std::launch::async, read_pieces);
    for (std::future<void>& reader : readers) reader.get();
    return Sha256().add(std::as_bytes(std::span(sums))).finish();
}

}  // namespace

Digest outline_digest(const gguf::Container& model) {
    Sha256 hash;
    for (const auto& [key, value] : model.metadata.entries())
        hash.add(fmt::format("{}:{}:{}:", key, value.type_name(), value.encoded.size())).add(value.encoded);
    for (const gguf::Tensor& tensor : model.tensors) {
        std::vector<std::byte> sample(std::min(tensor.bytes, sample_bytes));
        tensor.read(0, sample);
        hash.add(fmt::format("{}:{}:{}:", tensor.name, int(tensor.type), gguf::format_shape(tensor.dims))).add(sample);
        for (const gguf::Codebooks& codebooks : tensor.codebooks)
            hash.add(codebooks.learned ? "learned" : "fixed").add(std::as_bytes(std::span(codebooks.levels)));
    }
    return hash.finish();
}

Digest model_digest(const gguf::Container& model, const std::filesystem::path& folder) {
    const Digest outline = outline_digest(model);
    Sha256 stamp;
    uint64_t bytes = 0;
    // By now a path may name another file, so the stamps are those of the open files.
    const WatchedFile* latest = nullptr;
    for (const gguf::Tensor& tensor : model.tensors) {
        if (tensor.file == nullptr || std::exchange(latest, tensor.file) == tensor.file) continue;
        stamp.add(tensor.file->stamp());
        bytes += tensor.file->size();
    }
    const std::filesystem::path note = folder / (hexadecimal(stamp.add(outline).finish()) + ".model");
    const bool noted = bytes >= least_noted_bytes;
    try {
        if (noted) return Files::read_digest(note);
    } catch (const std::runtime_error&) {  // absent or damaged, and made anew
    }
    const Digest digest = Sha256().add(outline).add(weights_of(model)).finish();
    try {
        if (noted) Files::write_digest(note, digest);
    } catch (const std::runtime_error&) {  // on a full disk, the next start reads the model again
    }
    return digest;
}

}  // namespace tandem::kv
