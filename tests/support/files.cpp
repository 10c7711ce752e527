#include "support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"

namespace tandem::test {

std::filesystem::path shared_folder() {
    // A bundled test program runs far from the checkout that it was built in.
    for (const char* folder : {SHARED_FOLDER, "../shared", "shared"})
        if (std::filesystem::exists(folder)) return std::filesystem::absolute(folder);
    return SHARED_FOLDER;
}

std::string read_file(const std::filesystem::path& path) {
    const std::ifstream in(path, std::ios::binary);
    if (!in) fail("cannot read {}", path.string());
    std::ostringstream bytes;
    bytes << in.rdbuf();
    return bytes.str();
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
    std::ofstream out(path, std::ios::binary);
    if (!(out << bytes).flush()) fail("cannot write {}", path.string());
}

void overwrite_keeping_time(const std::filesystem::path& path, size_t offset, std::string_view bytes) {
    const std::filesystem::file_time_type time = std::filesystem::last_write_time(path);
    std::fstream(path, std::ios::binary | std::ios::in | std::ios::out).seekp(std::streamoff(offset)) << bytes;
    std::filesystem::last_write_time(path, time);
}

TemporaryFolder::TemporaryFolder(const std::filesystem::path& parent) {
    std::string name = parent / "tandem-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) fail("cannot create {}", name);
    path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

}  // namespace tandem::test
