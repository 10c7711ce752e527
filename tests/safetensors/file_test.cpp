#include "formats/safetensors/file.h"

#include <gmock/gmock.h>

#include "formats/safetensors/checkpoint.h"
#include "support/files.h"
#include "support/refusal.h"
#include "tandem/gguf/encoding.h"

namespace tandem::safetensors {
namespace {

using testing::HasSubstr;

std::string file_with(std::string_view header, std::string_view data) {
    std::string bytes;
    gguf::append(bytes, header);
    return bytes.append(data);
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape, std::string_view offsets) {
    return fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": {}}})", name, dtype, shape, offsets);
}

struct Safetensors : testing::Test {
    test::TemporaryFolder folder;
    std::filesystem::path path = folder / "m.safetensors";
    // The entries are not in the order of their bytes, and the header is padded, as the format allows.
    std::string good = file_with("{" + entry("b", "F32", "[1]", "[12, 16]") + R"(, "__metadata__": {"a": "b"}, )" +
                                     entry("a", "BF16", "[2, 3]", "[0, 12]") + "}   ",
                                 "0123456789abcdef");

    std::string refusal_of(std::string_view bytes) {
        test::write_file(path, bytes);
        return test::refusal([&] { open(path); });
    }
};

TEST_F(Safetensors, ReadsShapesAndBytes) {
    test::write_file(path, good);
    const std::vector<gguf::Tensor> tensors = open(path);
    ASSERT_EQ(tensors.size(), 2U);
    EXPECT_EQ(tensors[0].name, "a");
    EXPECT_EQ(tensors[0].type, gguf::TensorType::BF16);
    EXPECT_THAT(tensors[0].dims, testing::ElementsAre(3, 2));
    std::string part(3, 0);
    tensors[1].read(1, std::as_writable_bytes(std::span(part)));
    EXPECT_EQ(part, "def");
    EXPECT_THROW(tensors[0].read(10, std::as_writable_bytes(std::span(part))), RunError);
}

TEST_F(Safetensors, RefusesEveryTruncation) {
    for (size_t size = 0; size < good.size(); ++size)
        EXPECT_THAT(refusal_of(good.substr(0, size)), HasSubstr("m.safetensors: truncated")) << size;
}

TEST_F(Safetensors, RefusesOtherFiles) {
    EXPECT_THAT(refusal_of("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("git lfs pull"));
    EXPECT_THAT(refusal_of("<!doctype html><title>404</title>"), HasSubstr("not a safetensors file"));
    EXPECT_THAT(refusal_of(good + "x"), HasSubstr("1 bytes after its last tensor"));
    EXPECT_THAT(refusal_of(std::string(8, '\xff') + "{}"), HasSubstr("the limit is 16.0 MiB"));
}

TEST_F(Safetensors, RefusesAHostileHeaderInOneLine) {
    const std::string first = entry("a", "F16", "[2]", "[0, 4]") + ", ";
    const std::pair<std::string, std::string> cases[] = {
        {R"("a": 1)", "a must be an object"},
        {R"("a\n": {})", "a\\x0a.dtype is missing"},
        {R"("a": )" + std::string(1000, '['), "nested more than"},
        {entry("a", "I64", "[1]", "[0, 8]"), "a.dtype must be BF16, F16 or F32"},
        {entry("a", "F16", "[-4]", "[0, 8]"), "a.shape[0] must be an integer"},
        {entry("a", "F16", "[1, 1, 1, 1, 1, 1, 1, 1, 4]", "[0, 8]"), "at most 8 sizes"},
        {entry("a", "F16", "[4294967296, 4294967296]", "[0, 0]"), "impossible shape"},
        {entry("a", "F16", "[4]", "[0]"), "a start and an end"},
        {entry("a", "F16", "[4]", "[8, 0]"), "needs 8 bytes, but its offsets are 8 and 0"},
        {entry("a", "F16", "[4]", "[18446744073709551612, 4]"), "a.data_offsets[0] must be"},
        {entry("a", "F16", "[1000000000000]", "[0, 2000000000000]"), "truncated"},
        {first + entry("b", "F16", "[3]", "[2, 8]"), "b overlaps another"},
        {first + entry("b", "F16", "[1]", "[6, 8]"), "b follows bytes that belong to no tensor"},
        {first + entry("a", "F16", "[2]", "[4, 8]"), "a follows bytes that belong to no tensor"},
    };
    for (const auto& [entries, cause] : cases)
        EXPECT_THAT(refusal_of(file_with("{" + entries + "}", "01234567")), HasSubstr(cause));
}

TEST_F(Safetensors, RefusesShardsThatShareATensor) {
    for (const char* name : {"1.safetensors", "2.safetensors"}) test::write_file(folder / name, good);
    test::write_file(folder / index_file, R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})");
    EXPECT_THAT(test::refusal([&] { open_weights(folder / ""); }), HasSubstr("2.safetensors repeats the tensor a"));
}

}  // namespace
}  // namespace tandem::safetensors
