// Files that tests read and write.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tandem::test {

// The folder of public test cases beside the checkout. It may be absent.
std::filesystem::path shared_folder();

#define SKIP_WITHOUT_SHARED() \
    if (!std::filesystem::exists(tandem::test::shared_folder())) GTEST_SKIP() << "needs the folder ../shared"

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);
// Writes in place, and then sets the modification time back, as `cp -p` may.
void overwrite_keeping_time(const std::filesystem::path& path, size_t offset, std::string_view bytes);

class TemporaryFolder {
public:
    explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
    ~TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;

    std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

private:
    std::filesystem::path path_;
};

}  // namespace tandem::test
