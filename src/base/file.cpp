#include "base/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "base/error.h"
#include "base/format.h"

namespace tandem {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

const std::filesystem::path& with_folder(const std::filesystem::path& path) {
    make_folders(path.parent_path());
    return path;
}

}  // namespace

bool is_present(const std::filesystem::path& path) {
    std::error_code unknown;
    return std::filesystem::exists(path, unknown);
}

void make_folders(const std::filesystem::path& path) {
    std::error_code error;
    std::filesystem::create_directories(path, error);
    if (error) refuse("cannot make the folder {}: {}", display_name(path), error.message());
}

std::string display_name(const std::filesystem::path& path) { return printable(path.string(), 400); }

// Without O_NONBLOCK, opening a pipe would wait for a writer. It means nothing for a regular file.
File::File(const std::filesystem::path& path, int flags, unsigned mode)
    : name_(display_name(path)), descriptor_(::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, mode)) {
    if (descriptor_ < 0) refuse("cannot {} {}: {}", (flags & O_CREAT) != 0 ? "write" : "open", name_, last_error());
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

void File::resize(uint64_t bytes) const {
    if (ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) fail_to("write");
}

// Some network file systems have no locks. Their files count as locked by us, so that they stay usable.
bool File::try_lock() const { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

FileLock::FileLock(const std::filesystem::path& path, const std::function<void(bool)>& waiting)
    : file_(with_folder(path), O_RDWR | O_CREAT) {
    for (bool first_time = true; !file_.try_lock(); first_time = false) {
        waiting(first_time);
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

Mapping::Mapping(const File& file, uint64_t size, int protection) {
    void* start = mmap(nullptr, size, protection, MAP_SHARED, file.descriptor(), 0);
    if (start == MAP_FAILED) file.fail_to("map");
    bytes_ = {static_cast<std::byte*>(start), size};
}

Mapping::~Mapping() { munmap(bytes_.data(), bytes_.size()); }

}  // namespace tandem
