#include <gmock/gmock.h>

#include "base/atomic_file.h"
#include "base/read.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using testing::HasSubstr;

TEST(DecodeText, ReadsEachEncodingThatEditorsSave) {
    const std::string text = "a\u00e9\r\n\U0001f600\0z"s;
    EXPECT_EQ(decode_text(text), text);
    EXPECT_EQ(decode_text("\xef\xbb\xbf" + text), text);
    EXPECT_EQ(decode_text("\xff\xfe\x61\0\xe9\0\r\0\n\0\x3d\xd8\0\xde\0\0z\0"s), text);
    EXPECT_EQ(decode_text("\xfe\xff\0\x61\0\xe9\0\r\0\n\xd8\x3d\xde\0\0\0\0z"s), text);
    EXPECT_EQ(decode_text("\xff\xfe\0\0z\0\0\0"s), "z");
}

TEST(DecodeText, ReadsShortAndDamagedInput) {
    for (const std::string same : {"", "a", "ab", "abc", "caf\xe9", "\x1f\x8b\x08"}) EXPECT_EQ(decode_text(same), same);
    for (const char* mark : {"\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"}) EXPECT_EQ(decode_text(mark), "");
    EXPECT_EQ(decode_text("\xff\xfez\0\0\xdcz\0\n"s), "z\ufffdz");
}

TEST(ReadBytes, TakesTheLimitAndRefusesMore) {
    const TemporaryFolder folder;
    write_file(folder / "f", "12345");
    EXPECT_EQ(read_bytes(folder / "f", 5), "12345");
    EXPECT_THAT(refusal([&] { read_bytes(folder / "f", 4); }), HasSubstr("f is larger than 4 B"));
    EXPECT_THAT(refusal([&] { read_bytes("/dev/zero", 1 << 20); }), HasSubstr("is larger than 1.0 MiB"));
    EXPECT_THAT(refusal([&] { read_bytes(folder / "absent", 5); }), HasSubstr("absent: No such file"));
    EXPECT_THAT(refusal([&] { read_bytes(folder / ".", 5); }), HasSubstr("Is a directory"));
}

TEST(AtomicFile, ReplacesTheFileOnlyOnCommit) {
    const TemporaryFolder folder;
    write_file(folder / "f", "old");
    write_file(folder / "f.partial", "left by a killed run");
    {
        AtomicFile abandoned(folder / "f");
        abandoned.append(std::as_bytes(std::span("x")));
        EXPECT_THAT(refusal([&] { write_atomically(folder / "f", "other"); }), HasSubstr("another run is writing"));
        EXPECT_EQ(fs::file_size(folder / "f.partial"), 2U);
    }
    EXPECT_EQ(read_file(folder / "f"), "old");
    EXPECT_FALSE(fs::exists(folder / "f.partial"));
    write_atomically(folder / "f", "new");
    EXPECT_EQ(read_file(folder / "f"), "new");
}

TEST(AtomicFile, ACacheFileIsPrivate) {
    const TemporaryFolder folder;
    AtomicFile(folder / "f", AtomicFile::Kind::PrivateCache).commit();
    EXPECT_EQ(fs::status(folder / "f").permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(FileLock, WaitsUntilTheHolderIsGone) {
    const TemporaryFolder folder;
    std::optional<FileLock> holder(std::in_place, folder / "locks/l", [](bool) { FAIL() << "nobody holds it"; });
    std::vector<bool> calls;
    const FileLock next(folder / "locks/l", [&](bool first_time) {
        calls.push_back(first_time);
        if (!first_time) holder.reset();
    });
    EXPECT_EQ(calls, (std::vector{true, false}));
}

}  // namespace
}  // namespace tandem::test
