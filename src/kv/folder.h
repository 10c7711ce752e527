// The folder of a cache on disk, while one process has it.
#pragma once

#include <filesystem>

namespace tandem::kv {

class Folder {
public:
    // Makes a private folder for this format's files inside `given`, and touches nothing else there. Refuses a place
    // that cannot be written, or that another process uses.
    explicit Folder(const std::filesystem::path& given);
    ~Folder();
    Folder(const Folder&) = delete;
    Folder& operator=(const Folder&) = delete;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    // Returns false once the folder has been removed or replaced. What lies at its path may then be another server's.
    [[nodiscard]] bool is_held() const;
    // Makes and locks the folder again, and refuses as the constructor does.
    void acquire();

private:
    void release();

    std::filesystem::path path_;
    int descriptor_ = -1;  // holds the lock
};

}  // namespace tandem::kv
