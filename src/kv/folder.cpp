#include "kv/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "kv/files.h"

namespace tandem::kv {

Folder::Folder(const std::filesystem::path& given) : path_(given / fmt::format("tandem-kv-{}", format_version)) {
    if (given.empty()) refuse("--kv-cache-dir is empty");
    acquire();
}

Folder::~Folder() { release(); }

bool Folder::is_held() const {
    struct stat held {};
    struct stat named {};
    return fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

void Folder::acquire() {
    release();
    const auto refuse_for = [&](const std::string& reason) {
        release();
        refuse("cannot keep the cache in {}: {}", display_name(path_.parent_path()), reason);
    };
    std::error_code error;
    std::filesystem::create_directories(path_.parent_path(), error);
    if (error) refuse_for(error.message());
    if (mkdir(path_.c_str(), S_IRWXU) == 0 || errno == EEXIST)
        descriptor_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ < 0 || fchmod(descriptor_, S_IRWXU) != 0 || access(path_.c_str(), W_OK) != 0)
        refuse_for(std::generic_category().message(errno));
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        refuse_for("another server is using it; give each its own --kv-cache-dir");
}

void Folder::release() {
    if (descriptor_ >= 0) close(std::exchange(descriptor_, -1));
}

}  // namespace tandem::kv
