#include "formats/gguf/writer.h"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <optional>
#include <thread>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/format.h"
#include "formats/gguf/header.h"

namespace tandem::gguf {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t piece_bytes = 8 << 20;

struct Piece {
    const Tensor* tensor;
    uint64_t offset;  // in the tensor
    uint64_t bytes;
    uint64_t file_offset;
};

std::vector<Piece> cut_into_pieces(const Container& container, const FileLayout& layout) {
    std::vector<Piece> pieces;
    for (size_t i = 0; i < container.tensors.size(); ++i) {
        const Tensor& tensor = container.tensors[i];
        for (uint64_t offset = 0; offset < tensor.bytes; offset += piece_bytes) {
            pieces.push_back(
                {&tensor, offset, std::min(piece_bytes, tensor.bytes - offset), layout.offsets[i] + offset});
        }
    }
    return pieces;
}

// A file of known size that threads fill piece by piece.
class PieceWriter {
public:
    PieceWriter(const fs::path& path, uint64_t bytes) : output_(path), file_(output_.file()) {
        struct statfs volume {};
        if (fstatfs(file_.descriptor(), &volume) != 0) file_.fail_to("find the free space for");
        const uint64_t available = volume.f_bavail * volume.f_frsize;
        // A volume without a size limit reports no blocks at all.
        if (volume.f_blocks != 0 && available < bytes) {
            refuse("{} needs {}, but only {} is free there", display_name(path), format_bytes(bytes),
                   format_bytes(available));
        }
        file_.resize(bytes);
        // tmpfs serialises the write() calls on a file, whereas threads can fill a mapping in parallel.
        if (volume.f_type == TMPFS_MAGIC) mapping_.emplace(file_, bytes, PROT_READ | PROT_WRITE);
    }

    void put(const Piece& piece, std::vector<std::byte>& buffer) const {
        if (mapping_) return put_mapped(piece, mapping_->bytes());
        buffer.resize(piece.bytes);
        piece.tensor->read(piece.offset, buffer);
        file_.write_at(piece.file_offset, buffer);
    }

    // The header goes in last, so that what a killed run leaves is not taken for a GGUF.
    void commit(std::string_view header) {
        file_.write_at(0, std::as_bytes(std::span(header)));
        output_.commit();
    }

private:
    void put_mapped(const Piece& piece, std::span<std::byte> whole) const {
        const uint64_t skew = piece.file_offset % sysconf(_SC_PAGESIZE);
        const std::span<std::byte> pages = whole.subspan(piece.file_offset - skew, piece.bytes + skew);
        // One call replaces thousands of page faults, and reports a full volume where a fault would raise SIGBUS.
        // Kernels before 5.14 do not know it.
        if (madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) != 0 && errno != EINVAL) {
            file_.fail_to("find memory for");
        }
        piece.tensor->read(piece.offset, pages.subspan(skew));
        madvise(pages.data(), pages.size(), MADV_DONTNEED);  // frees the page tables; shared pages keep their data
    }

    AtomicFile output_;
    const File& file_;
    std::optional<Mapping> mapping_;
};

void put_pieces(const PieceWriter& file, const std::vector<Piece>& pieces, const WriteOptions& options) {
    uint64_t done = 0, total = 0;
    for (const Piece& piece : pieces) total += piece.bytes;
    std::atomic<size_t> next = 0;
    std::mutex mutex;
    std::exception_ptr failure;
    const auto work = [&] {
        try {
            std::vector<std::byte> buffer;
            for (size_t i = next++; i < pieces.size(); i = next++) {
                file.put(pieces[i], buffer);
                const std::lock_guard lock(mutex);
                done += pieces[i].bytes;
                if (options.progress) options.progress(done, total);
            }
        } catch (...) {
            next = pieces.size();
            const std::lock_guard lock(mutex);
            if (!failure) failure = std::current_exception();
        }
    };
    {
        const size_t threads = options.threads > 0 ? options.threads : std::thread::hardware_concurrency();
        std::vector<std::jthread> others;
        for (size_t i = 1; i < std::min(threads, pieces.size()); ++i) others.emplace_back(work);
        work();
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace

uint64_t write(const Container& container, const fs::path& path, const WriteOptions& options) {
    const FileLayout layout = lay_out(container);
    PieceWriter file(path, layout.file_bytes);
    put_pieces(file, cut_into_pieces(container, layout), options);
    file.commit(layout.header);
    return layout.file_bytes;
}

}  // namespace tandem::gguf
