#include "base/watched_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "support/files.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace tandem::test {
namespace {

class WatchedFiles : public testing::Test {
protected:
    void SetUp() override { write_file(path, std::string(size, 'x')); }
    static void expect_changed(const WatchedFile& file) {
        EXPECT_THAT([&] { file.check_unchanged(); },
                    testing::ThrowsMessage<RunError>(testing::HasSubstr("weights was changed")));
    }

    static constexpr size_t size = 1 << 20;
    TemporaryFolder folder;
    const std::filesystem::path path = folder / "weights";
};

TEST_F(WatchedFiles, EveryReaderNoticesAWriteThatRestoresTheTime) {
    std::optional<WatchedFile> closed(path);
    const WatchedFile first(path), second(path);
    closed.reset();
    overwrite_keeping_time(path, size / 2, "y");
    const WatchedFile later(path);
    expect_changed(first);
    expect_changed(second);
    std::byte byte{};
    EXPECT_THROW(first.read_at(0, {&byte, 1}), RunError);
    EXPECT_NO_THROW(later.check_unchanged());
}

TEST_F(WatchedFiles, AWriteThroughAMappingIsNoticed) {
    std::filesystem::last_write_time(path, std::filesystem::last_write_time(path) - std::chrono::hours(1));
    const WatchedFile file(path);
    Mapping(File(path, O_RDWR), size, PROT_READ | PROT_WRITE).bytes()[5] = std::byte{1};
    expect_changed(file);
}

TEST_F(WatchedFiles, NamesAndPermissionsMayChange) {
    namespace fs = std::filesystem;
    WatchedFile file(path);
    const std::span<const std::byte> bytes = file.map();
    fs::permissions(path, fs::perms::owner_read);
    fs::create_hard_link(path, folder / "link");
    fs::rename(folder / "link", folder / "moved");
    write_file(folder / "new", "other");
    fs::rename(folder / "new", path);
    fs::remove(folder / "moved");
    overwrite_keeping_time(path, 0, "y");
    EXPECT_EQ(bytes.back(), std::byte{'x'});
    EXPECT_NO_THROW(file.check_unchanged());
}

TEST_F(WatchedFiles, ThreadsSurviveReadingPastATruncation) {
    WatchedFile file(path);
    const std::span<const std::byte> bytes = file.map();
    std::filesystem::resize_file(path, 10);
    std::vector<std::jthread> readers;
    for (int i = 0; i < 4; ++i)
        readers.emplace_back([&] { EXPECT_EQ(std::ranges::count(bytes.last(size / 2), std::byte{}), size / 2); });
    readers.clear();
    expect_changed(file);
}

TEST_F(WatchedFiles, AnotherBusErrorStillEndsTheProcess) {
    WatchedFile file(path);
    file.map();
    const Mapping unguarded(File(path, O_RDONLY), size, PROT_READ);
    std::filesystem::resize_file(path, 0);
    const auto read_past_the_end = [&] {
#ifdef __SANITIZE_ADDRESS__
        __sanitizer_set_report_path("stderr");  // a report in a file would fail the whole run
#endif
        std::_Exit(int(unguarded.bytes().back()));
    };
    EXPECT_DEATH(read_past_the_end(), "");
}

}  // namespace
}  // namespace tandem::test
