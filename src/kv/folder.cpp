#include "kv/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "kv/files.h"

namespace tandem::kv {

Folder::Folder(const std::filesystem::path& given) : path_(given / fmt::format("tandem-kv-{}", format_version)) {
    if (given.empty()) refuse("--kv-cache-dir is empty");
    const auto refuse_for = [&](const std::string& reason) {
        if (descriptor_ >= 0) close(descriptor_);
        refuse("cannot keep the cache in {}: {}", display_name(given), reason);
    };
    std::error_code error;
    std::filesystem::create_directories(given, error);
    if (error) refuse_for(error.message());
    if (mkdir(path_.c_str(), S_IRWXU) == 0 || errno == EEXIST)
        descriptor_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor_ < 0 || fchmod(descriptor_, S_IRWXU) != 0 || access(path_.c_str(), W_OK) != 0)
        refuse_for(std::generic_category().message(errno));
    if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        refuse_for("another server is using it; give each its own --kv-cache-dir");
}

Folder::~Folder() { close(descriptor_); }

}  // namespace tandem::kv
