#include "formats/gguf/writer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <mutex>
#include <optional>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "formats/gguf/file.h"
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

// The file under its temporary name. It is removed unless it gets published.
class PartialFile {
public:
    explicit PartialFile(const fs::path& destination)
        : destination_(destination),
          path_(destination.string() + ".partial"),
          file_(path_, O_RDWR | O_CREAT | O_NOFOLLOW) {
        if (flock(file_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            refuse("another run is writing {}", display_name(destination));
        }
    }
    ~PartialFile() {
        if (!published_) unlink(path_.c_str());
    }
    PartialFile(const PartialFile&) = delete;
    PartialFile& operator=(const PartialFile&) = delete;

    void reserve(uint64_t bytes) {
        resize(0);
        struct statfs volume {};
        if (fstatfs(file_.descriptor(), &volume) != 0) file_.fail_to("find the free space for");
        const uint64_t available = volume.f_bavail * volume.f_frsize;
        // A volume without a size limit reports no blocks at all.
        if (volume.f_blocks != 0 && available < bytes) {
            refuse("{} needs {}, but only {} is free there", display_name(destination_), format_bytes(bytes),
                   format_bytes(available));
        }
        resize(bytes);
        // tmpfs lets one write() into a file at a time, whereas threads can fill a mapping side by side.
        if (volume.f_type == TMPFS_MAGIC) mapping_.emplace(file_, bytes, PROT_READ | PROT_WRITE);
    }

    void put(const Piece& piece, std::vector<std::byte>& buffer) const {
        if (mapping_) return put_mapped(piece, mapping_->bytes());
        buffer.resize(piece.bytes);
        piece.tensor->read(piece.offset, buffer);
        file_.write_at(piece.file_offset, buffer);
    }

    // The header goes in last, so that what a killed run leaves is not taken for a GGUF.
    void publish(std::string_view header) {
        file_.write_at(0, std::as_bytes(std::span(header)));
        if (fdatasync(file_.descriptor()) != 0) file_.fail_to("write");
        if (std::rename(path_.c_str(), destination_.c_str()) != 0) file_.fail_to("rename");
        published_ = true;
    }

private:
    void resize(uint64_t bytes) const {
        if (ftruncate(file_.descriptor(), static_cast<off_t>(bytes)) != 0) file_.fail_to("resize");
    }

    void put_mapped(const Piece& piece, std::span<std::byte> whole) const {
        const uint64_t skew = piece.file_offset % sysconf(_SC_PAGESIZE);
        const std::span<std::byte> pages = whole.subspan(piece.file_offset - skew, piece.bytes + skew);
        // One call replaces thousands of faults, and reports a full volume where a fault would raise SIGBUS. Kernels
        // before 5.14 do not know it.
        if (madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) != 0 && errno != EINVAL) {
            file_.fail_to("find memory for");
        }
        piece.tensor->read(piece.offset, pages.subspan(skew));
        madvise(pages.data(), pages.size(), MADV_DONTNEED);  // frees the page tables; shared pages keep their data
    }

    fs::path destination_, path_;
    File file_;
    std::optional<Mapping> mapping_;
    bool published_ = false;
};

void put_pieces(const PartialFile& file, const std::vector<Piece>& pieces, const WriteOptions& options) {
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

// Renaming replaces whatever has the name, so a link is followed and a device or folder is left alone.
fs::path resolve_destination(const fs::path& path) {
    if (!path.has_filename()) refuse("cannot write '{}': it does not name a file", display_name(path));
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (!fs::exists(status)) return path;
    if (!fs::is_regular_file(status)) refuse("cannot write {}: it is not a regular file", display_name(path));
    return fs::canonical(path);
}

}  // namespace

uint64_t write(const Container& container, const fs::path& path, const WriteOptions& options) {
    const FileLayout layout = lay_out(container);
    PartialFile file(resolve_destination(path));
    file.reserve(layout.file_bytes);
    put_pieces(file, cut_into_pieces(container, layout), options);
    file.publish(layout.header);
    return layout.file_bytes;
}

}  // namespace tandem::gguf
