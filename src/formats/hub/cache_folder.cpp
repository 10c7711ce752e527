#include "formats/hub/cache_folder.h"

#include <fstream>

#include "base/atomic_file.h"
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

void CacheFolder::set_commit(const std::string& revision, const std::string& commit, const Reporter& reporter) const {
    if (commit_of(revision) == commit) return;
    const FileLock lock(locks_ / "refs.lock", [&](bool) { reporter.poll(); });
    const fs::path path = folder_ / "refs" / revision;
    make_folders(path.parent_path());
    write_atomically(path, commit);
}

// On a file system without links, the hub's client keeps the bytes in the snapshot itself.
bool CacheFolder::has(const RemoteFile& file) const {
    return size_if_present(blob(file)) == file.size || size_if_present(snapshot(file.commit) / file.name) == file.size;
}

void CacheFolder::link(const RemoteFile& file) const {
    const fs::path path = snapshot(file.commit) / file.name;
    if (size_if_present(path) == file.size) return;
    fs::create_directories(path.parent_path());
    // An entry that is broken or of another size is replaced. A good one that another process has just made is kept.
    if (fs::exists(fs::symlink_status(path)) && size_if_present(path) != file.size) fs::remove(path);
    std::error_code error;
    fs::create_symlink(blob(file).lexically_relative(path.parent_path()), path, error);
    if (error && error != std::errc::file_exists) fs::rename(blob(file), path);
}

void CacheFolder::prepare_for(const std::vector<RemoteFile>& files) const {
    uint64_t needed = 0;
    for (const RemoteFile& file : files) {
        needed += file.size - std::min(file.size, size_if_present(partial_of(blob(file))).value_or(0));
    }
    fs::create_directories(folder_ / "blobs");
    if (const uint64_t free = fs::space(folder_ / "blobs").available; needed > free) {
        refuse("the download needs {} more, and {} has {} free; make room, or set HF_HUB_CACHE to another folder",
               format_bytes(needed), display_name(folder_.parent_path()), format_bytes(free));
    }
}

FileLock CacheFolder::lock(const RemoteFile& file, const Reporter& reporter) const {
    const auto waiting = [&](bool first_time) {
        if (first_time) reporter.note(fmt::format("waiting for another download of {}", printable(file.name)));
        reporter.poll();
    };
    return {locks_ / (file.checksum + ".lock"), waiting};
}

}  // namespace tandem::hub
