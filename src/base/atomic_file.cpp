#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

// A rename replaces whatever has the name, so a link is followed and a device or folder is left alone.
fs::path resolve_destination(const fs::path& path) {
    if (!path.has_filename()) refuse("cannot write '{}': it does not name a file", display_name(path));
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (!fs::exists(status)) return path;
    if (!fs::is_regular_file(status)) refuse("cannot write {}: it is not a regular file", display_name(path));
    return fs::canonical(path);
}

bool still_has_name(const File& file, const fs::path& path) {
    struct stat opened {};
    struct stat named {};
    return fstat(file.descriptor(), &opened) == 0 && lstat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path, Kind kind)
    : kind_(kind),
      destination_(resolve_destination(path)),
      partial_(destination_.string() + ".partial"),
      file_(partial_, O_RDWR | O_CREAT | O_NOFOLLOW, kind == Kind::PrivateCache ? 0600 : 0666) {
    // Another writer may have committed this very file between our open and our lock.
    if (!file_.try_lock() || !still_has_name(file_, partial_))
        refuse("another run is writing {}", display_name(destination_));
    file_.resize(0);
}

AtomicFile::~AtomicFile() {
    if (!committed_) unlink(partial_.c_str());
}

void AtomicFile::append(std::span<const std::byte> bytes) {
    file_.write_at(appended_, bytes);
    appended_ += bytes.size();
}

void AtomicFile::commit() {
    if (kind_ == Kind::Durable && fdatasync(file_.descriptor()) != 0) file_.fail_to("write");
    if (std::rename(partial_.c_str(), destination_.c_str()) != 0) file_.fail_to("rename");
    committed_ = true;
}

void write_atomically(const fs::path& path, std::string_view bytes) {
    AtomicFile file(path);
    file.append(std::as_bytes(std::span(bytes)));
    file.commit();
}

}  // namespace tandem
