// Writes a file so that its name never holds half of it.
#pragma once

#include <string_view>

#include "base/file.h"

namespace tandem {

// The bytes go to NAME.partial, which `commit` renames. Without a commit the partial file is removed and an existing
// file stays as it was. A partial file that a killed process left is reused, so they do not pile up.
class AtomicFile {
public:
    enum class Kind {
        Durable,       // flushed before the rename, so that it is whole after a power cut too
        PrivateCache,  // only its owner can read it. It is not flushed, so it must carry checksums
    };

    // Follows a link. Refuses a device or a folder, and a file that another process is writing.
    explicit AtomicFile(const std::filesystem::path& path, Kind kind = Kind::Durable);
    ~AtomicFile();
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;

    // The partial file, for writes at an offset. It starts empty.
    [[nodiscard]] const File& file() const { return file_; }
    void append(std::span<const std::byte> bytes);
    void commit();

private:
    Kind kind_;
    std::filesystem::path destination_, partial_;
    File file_;
    uint64_t appended_ = 0;
    bool committed_ = false;
};

void write_atomically(const std::filesystem::path& path, std::string_view bytes);

}  // namespace tandem
