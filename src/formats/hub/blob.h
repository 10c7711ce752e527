// Downloads one file's bytes.
#pragma once

#include "formats/hub/repository.h"

namespace tandem::hub {

// Where the bytes collect until they are whole and checked.
std::filesystem::path partial_of(const std::filesystem::path& blob);

// Goes on from the partial file, and renames it to `blob` if it has the checksum. The caller holds the blob's lock.
// Progress is that of this file.
void download_blob(Repository& repository, const RemoteFile& file, const std::filesystem::path& blob,
                   const Reporter& reporter);

}  // namespace tandem::hub
