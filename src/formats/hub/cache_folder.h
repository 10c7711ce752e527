// One repository's part of the hub's cache:
//
//   models--OWNER--NAME/blobs/CHECKSUM           the bytes
//                       snapshots/COMMIT/FILE    a relative link to them
//                       refs/REVISION            the commit
//   .locks/models--OWNER--NAME/CHECKSUM.lock     held by whoever downloads them
#pragma once

#include "base/file.h"
#include "formats/hub/repository.h"

namespace tandem::hub {

class CacheFolder {
public:
    CacheFolder(const std::filesystem::path& cache, std::string repository);

    // Returns the commit that `revision` named when it was last fetched.
    [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
    void set_commit(const std::string& revision, const std::string& commit, const Reporter& reporter) const;

    [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const {
        return folder_ / "snapshots" / commit;
    }
    [[nodiscard]] std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.checksum; }
    [[nodiscard]] bool has(const RemoteFile& file) const;
    void link(const RemoteFile& file) const;

    // Creates the folder of blobs, and refuses files for which its volume has no room.
    void prepare_for(const std::vector<RemoteFile>& files) const;
    // Waits for another program that downloads the same bytes. The lock lasts as long as the result.
    [[nodiscard]] FileLock lock(const RemoteFile& file, const Reporter& reporter) const;

private:
    std::filesystem::path folder_, locks_;
};

}  // namespace tandem::hub
