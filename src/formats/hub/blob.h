// Downloads one file's bytes.
#pragma once

#include "formats/hub/repository.h"

namespace tandem::hub {

// Returns the file in which the bytes collect until they are whole and checked.
std::filesystem::path partial_of(const std::filesystem::path& blob);

// Resumes the partial file, and renames it to `blob` if it has the checksum. The caller holds the blob's lock.
// The progress that it reports is that of this one file.
void download_blob(Repository& repository, const RemoteFile& file, const std::filesystem::path& blob,
                   const Reporter& reporter);

}  // namespace tandem::hub
