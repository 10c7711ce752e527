#include "formats/gguf/writer.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "gguf/sample.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::gguf {
namespace {

namespace fs = std::filesystem;
using test::read_file;
using test::refusal;
using testing::HasSubstr;

// This sample is large enough to be cut into pieces, at places that are not the ends of blocks.
Container several_pieces() {
    Container sample = sample_container();
    sample.tensors.insert(sample.tensors.begin() + 1, sample_tensor("large", TensorType::Q8_0, {4096, 4001}));
    return sample;
}

class GgufWriter : public testing::Test {
protected:
    test::TemporaryFolder folder;
    fs::path path = folder / "model.gguf";
    fs::path partial = folder / "model.gguf.partial";
};

TEST_F(GgufWriter, GivesTheSameBytesWithAnyNumberOfThreads) {
    const Container sample = several_pieces();
    const std::string expected = file_image(sample);
    for (const int threads : {1, 3, 64}) {
        EXPECT_EQ(write(sample, path, {threads, {}}), expected.size());
        EXPECT_TRUE(read_file(path) == expected) << threads << " threads";
        EXPECT_FALSE(fs::exists(partial));
    }
}

TEST_F(GgufWriter, GivesTheSameBytesInMemoryBackedStorage) {
    if (access("/dev/shm", W_OK) != 0) GTEST_SKIP() << "needs /dev/shm";
    const fs::path in_memory = "/dev/shm" / path.parent_path().filename();
    const Container sample = several_pieces();
    write(sample, in_memory, {3, {}});
    EXPECT_TRUE(read_file(in_memory) == file_image(sample));
    fs::remove(in_memory);
}

TEST_F(GgufWriter, ReportsProgressUpToTheTotal) {
    std::vector<uint64_t> left;
    write(several_pieces(), path, {3, [&](uint64_t done, uint64_t total) { left.push_back(total - done); }});
    ASSERT_GT(left.size(), 4U);
    EXPECT_TRUE(std::is_sorted(left.rbegin(), left.rend()));
    EXPECT_EQ(left.back(), 0U);
}

TEST_F(GgufWriter, AFailureKeepsTheOldFileAndLeavesNothingElse) {
    test::write_file(path, "old");
    Container sample = several_pieces();
    sample.tensors.back().read = [](uint64_t, std::span<std::byte>) { fail("the source broke"); };
    EXPECT_THROW(write(sample, path, {3, {}}), RunError);
    EXPECT_EQ(read_file(path), "old");
    EXPECT_FALSE(fs::exists(partial));
}

TEST_F(GgufWriter, CanReplaceTheFileThatItReads) {
    write(sample_container(), path);
    Container edited = open(path);
    edited.metadata.set("key.more", std::string(100, 'x'));
    const std::string expected = file_image(edited);
    write(edited, path);
    EXPECT_EQ(read_file(path), expected);
}

TEST_F(GgufWriter, ReusesWhatAKilledRunLeft) {
    test::write_file(partial, std::string(5000, 'x'));
    write(sample_container(), path);
    EXPECT_EQ(read_file(path), file_image(sample_container()));
}

TEST_F(GgufWriter, WritesThroughALink) {
    test::write_file(folder / "target", "old");
    fs::create_symlink(folder / "target", path);
    write(sample_container(), path);
    EXPECT_EQ(read_file(folder / "target"), file_image(sample_container()));
}

TEST_F(GgufWriter, LeavesAnotherRunAlone) {
    const File other(partial, O_RDWR | O_CREAT);
    ASSERT_EQ(flock(other.descriptor(), LOCK_EX), 0);
    EXPECT_THAT(refusal([&] { write(sample_container(), path); }), HasSubstr("another run is writing"));
    EXPECT_TRUE(fs::exists(partial));
}

TEST_F(GgufWriter, RefusesAFileThatDoesNotFit) {
    const fs::space_info space = fs::space(path.parent_path());
    if (space.capacity == 0 || space.available > uint64_t{1} << 60) GTEST_SKIP() << "the volume reports no limit";
    Container huge;
    huge.tensors.push_back({"huge", TensorType::F32, {1}, space.available + (uint64_t{1} << 40), nullptr, {}});
    EXPECT_THAT(refusal([&] { write(huge, path); }), HasSubstr("is free there"));
    EXPECT_TRUE(fs::is_empty(path.parent_path()));
}

TEST_F(GgufWriter, RefusesABadDestination) {
    const auto refusal_of = [](const fs::path& where) { return refusal([&] { write(sample_container(), where); }); };
    EXPECT_THAT(refusal_of(path.parent_path()), HasSubstr("is not a regular file"));
    EXPECT_THAT(refusal_of(folder / "absent/model.gguf"), HasSubstr("No such file or directory"));
    EXPECT_THAT(refusal_of(""), HasSubstr("does not name a file"));
}

}  // namespace
}  // namespace tandem::gguf
