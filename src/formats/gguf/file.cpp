#include "formats/gguf/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/format.h"

namespace tandem::gguf {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string display_name(const std::filesystem::path& path) { return printable(path.string(), 400); }

// Without O_NONBLOCK, opening a pipe would wait for a writer. It means nothing for a regular file.
File::File(const std::filesystem::path& path, int flags)
    : name_(display_name(path)), descriptor_(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ < 0) refuse("cannot open {}: {}", name_, last_error());
    struct stat status {};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
        close(descriptor_);
        refuse("{} is {}", name_, S_ISDIR(status.st_mode) ? "a directory, not a file" : "not a regular file");
    }
    size_ = status.st_size;
}

File::~File() { close(descriptor_); }

bool File::lies_in_memory() const {
    struct statfs system {};
    return fstatfs(descriptor_, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

void File::fail_to(const char* action) const { fail("cannot {} {}: {}", action, name_, last_error()); }

void File::read_at(uint64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
        const ssize_t moved = pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
        if (moved < 0 && errno == EINTR) continue;
        if (moved < 0) fail_to("read");
        if (moved == 0) refuse("{} was truncated while it was being read", name_);
        out = out.subspan(moved);
        offset += moved;
    }
}

void File::write_at(uint64_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t moved = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) fail_to("write");
        bytes = bytes.subspan(moved);
        offset += moved;
    }
}

Mapping::Mapping(const File& file, uint64_t size, int protection) {
    void* start = mmap(nullptr, size, protection, MAP_SHARED, file.descriptor(), 0);
    if (start == MAP_FAILED) file.fail_to("map");
    bytes_ = {static_cast<std::byte*>(start), size};
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace tandem::gguf
