#include "formats/hub/cache_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "base/format.h"
#include "formats/hub/blob.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

std::optional<uint64_t> size_if_present(const fs::path& path) {
    std::error_code absent;
    const uint64_t size = fs::file_size(path, absent);
    return absent ? std::nullopt : std::optional(size);
}

// Others may be reading the cache, so an entry appears whole or not at all.
void replace_entry(const fs::path& path, const std::function<void(const fs::path&)>& make) {
    fs::create_directories(path.parent_path());
    const fs::path fresh = path.parent_path() / fmt::format(".tandem-{}", getpid());
    fs::remove(fresh);
    make(fresh);
    fs::rename(fresh, path);
}

}  // namespace

CacheFolder::CacheFolder(const fs::path& cache, std::string repository) {
    const std::string name = "models--" + repository.replace(repository.find('/'), 1, "--");
    folder_ = cache / name;
    locks_ = cache / ".locks" / name;
}

std::optional<std::string> CacheFolder::commit_of(const std::string& revision) const {
    std::string commit = revision;
    if (!is_hash(commit, 40)) std::ifstream(folder_ / "refs" / revision) >> commit;
    return is_hash(commit, 40) ? std::optional(commit) : std::nullopt;
}

void CacheFolder::set_commit(const std::string& revision, const std::string& commit) const {
    if (commit_of(revision) == commit) return;
    replace_entry(folder_ / "refs" / revision, [&](const fs::path& fresh) {
        gguf::File(fresh, O_WRONLY | O_CREAT).write_at(0, std::as_bytes(std::span(commit)));
    });
}

// Where there are no links, the hub's client keeps the bytes in the snapshot itself.
bool CacheFolder::has(const RemoteFile& file) const {
    return size_if_present(blob(file)) == file.size || size_if_present(snapshot(file.commit) / file.name) == file.size;
}

void CacheFolder::link(const RemoteFile& file) const {
    const fs::path path = snapshot(file.commit) / file.name;
    if (size_if_present(path) == file.size) return;
    replace_entry(path, [&](const fs::path& fresh) {
        std::error_code no_links;
        fs::create_symlink(blob(file).lexically_relative(path.parent_path()), fresh, no_links);
        if (no_links) fs::rename(blob(file), fresh);
    });
}

void CacheFolder::prepare_for(const std::vector<RemoteFile>& files) const {
    uint64_t needed = 0;
    for (const RemoteFile& file : files) {
        needed += file.size - std::min(file.size, size_if_present(partial_of(blob(file))).value_or(0));
    }
    fs::create_directories(folder_ / "blobs");
    if (const uint64_t free = fs::space(folder_ / "blobs").available; needed > free) {
        refuse("the download needs {} more, and {} has {} free; make room, or set HF_HUB_CACHE to another folder",
               format_bytes(needed), gguf::display_name(folder_.parent_path()), format_bytes(free));
    }
}

std::unique_ptr<gguf::File> CacheFolder::lock(const RemoteFile& file, const Reporter& reporter) const {
    fs::create_directories(locks_);
    auto held = std::make_unique<gguf::File>(locks_ / (file.checksum + ".lock"), O_RDWR | O_CREAT);
    // Some network file systems have no locks, and a download must still work there.
    if (flock(held->descriptor(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return held;
    reporter.note(fmt::format("waiting for another download of {}", printable(file.name)));
    if (flock(held->descriptor(), LOCK_EX) != 0) held->fail_to("lock");
    return held;
}

}  // namespace tandem::hub
