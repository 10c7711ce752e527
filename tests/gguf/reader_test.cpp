#include <gmock/gmock.h>
#include <sys/stat.h>

#include <array>

#include "formats/gguf/container.h"
#include "gguf/sample.h"
#include "support/files.h"
#include "support/refusal.h"
#include "tandem/gguf/encoding.h"

namespace tandem::gguf {
namespace {

using test::refusal;
using testing::HasSubstr;

class GgufReader : public testing::Test {
protected:
    Container open_image() {
        test::write_file(path, image);
        return open(path);
    }

    std::string refusal_of_image() {
        return refusal([&] { open_image(); });
    }

    // Returns the sample's refusal once `value` is written `skip` bytes after the first occurrence of `landmark`.
    template <class T>
    std::string refusal_with(std::string_view landmark, size_t skip, T value) {
        image = file_image(sample_container());
        std::memcpy(image.data() + image.find(landmark) + landmark.size() + skip, &value, sizeof value);
        return refusal_of_image();
    }

    // These offsets lie in the entry of the tensor "other", and count from the end of its name.
    static constexpr size_t rank_at = 0, dims_at = 4, type_at = 20, offset_at = 24;

    test::TemporaryFolder folder;
    std::filesystem::path path = folder / "model.gguf";
    std::string image = file_image(sample_container());
};

// The file is spelled out byte by byte, so that the reader and the writer cannot share a misreading of the format.
TEST_F(GgufReader, ReadsTheFormatAsPublished) {
    using namespace std::string_literals;
    image =
        "GGUF\3\0\0\0"
        "\1\0\0\0\0\0\0\0"
        "\1\0\0\0\0\0\0\0"
        "\1\0\0\0\0\0\0\0k"
        "\11\0\0\0"
        "\3\0\0\0"
        "\2\0\0\0\0\0\0\0"
        "\5\0\376\377"
        "\1\0\0\0\0\0\0\0t"
        "\1\0\0\0"
        "\2\0\0\0\0\0\0\0"
        "\36\0\0\0"
        "\0\0\0\0\0\0\0\0"s;
    image.resize(96);
    image += "wxyz";
    const Container file = open_image();
    EXPECT_EQ(file.metadata.integers("k"), (std::vector<int64_t>{5, -2}));
    ASSERT_NE(file.find("t"), nullptr);
    EXPECT_EQ(file.find("t")->type, TensorType::BF16);
    EXPECT_EQ(bytes_of(*file.find("t")), "wxyz");
    EXPECT_EQ(file.find("k"), nullptr);
    EXPECT_EQ(file_image(file), image + std::string(28, '\0'));
}

TEST_F(GgufReader, MappingAndReadsGiveTheSameBytes) {
    const Container file = open_image();
    const std::string expected = bytes_of(sample_container().tensors[1]);
    const Tensor& tensor = *file.find("other");
    EXPECT_EQ(std::string_view(reinterpret_cast<const char*>(tensor.mapped), tensor.bytes), expected);
    std::string part(50, '\0');
    tensor.read(33, std::as_writable_bytes(std::span(part)));
    EXPECT_EQ(part, expected.substr(33, 50));
}

TEST_F(GgufReader, ReadsStayInsideTheirTensor) {
    const Container file = open_image();
    std::array<std::byte, 4> out{};
    EXPECT_NO_THROW(file.find("first")->read(16, out));
    EXPECT_THROW(file.find("first")->read(17, out), RunError);
    EXPECT_THROW(file.find("first")->read(~uint64_t{1}, out), RunError);
}

TEST_F(GgufReader, NoticesAFileThatShrinksLater) {
    const Container file = open_image();
    std::filesystem::resize_file(path, image.size() - 10);
    EXPECT_THAT(refusal([&] { bytes_of(*file.find("third")); }), HasSubstr("truncated while"));
}

TEST_F(GgufReader, AcceptsAFileWithoutTensorsOrPadding) {
    Container keys_only;
    keys_only.metadata.set("key", "value");
    image = file_image(keys_only);
    image.resize(image.find("value") + 5);
    EXPECT_EQ(open_image().metadata.string("key"), "value");
}

TEST_F(GgufReader, AcceptsTensorsInAnyOrder) {
    Container pair;
    pair.tensors = {sample_tensor("early", TensorType::F32, {8}), sample_tensor("later", TensorType::F32, {8})};
    image = file_image(pair);
    constexpr size_t to_offset = 5 + 4 + 8 + 4;
    std::swap(image[image.find("early") + to_offset], image[image.find("later") + to_offset]);
    EXPECT_EQ(bytes_of(*open_image().find("early")), bytes_of(pair.tensors[1]));
}

TEST_F(GgufReader, RefusesWhatIsNotAFile) {
    EXPECT_EQ(refusal([&] { open(path); }), "cannot open " + path.string() + ": No such file or directory");
    EXPECT_THAT(refusal([&] { open(path.parent_path()); }), HasSubstr("is a directory"));
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    EXPECT_THAT(refusal([&] { open(path); }), HasSubstr("is not a regular file"));
}

TEST_F(GgufReader, RefusesWhatIsNotAGguf) {
    image = "";
    EXPECT_EQ(refusal_of_image(), path.string() + " is empty");
    image = "<!DOCTYPE html>";
    EXPECT_EQ(refusal_of_image(), path.string() + ": not a GGUF file");
    image = "version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 86720111200\n";
    EXPECT_THAT(refusal_of_image(), HasSubstr("Git LFS pointer"));
    EXPECT_THAT(refusal_with("GGUF", 0, 1U), HasSubstr("version 1 is not supported"));
    EXPECT_THAT(refusal_with("GGUF", 0, 0x03000000U), HasSubstr("big-endian"));
}

TEST_F(GgufReader, RefusesEveryTruncation) {
    while (image.size() > 1) {
        image.pop_back();
        ASSERT_THAT(refusal_of_image(), HasSubstr(": truncated: ")) << "at " << image.size() << " bytes";
    }
}

TEST_F(GgufReader, RefusesAbsurdCounts) {
    constexpr uint64_t huge = uint64_t{1} << 62;
    EXPECT_THAT(refusal_with("GGUF", 4, huge), HasSubstr("claims 4611686018427387904 tensors"));
    EXPECT_THAT(refusal_with("GGUF", 12, huge), HasSubstr("claims 4611686018427387904 keys"));
    EXPECT_THAT(refusal_with("GGUF", 20, huge), HasSubstr("key 1 of 5 claims"));
    EXPECT_THAT(refusal_with("key.text", 4, ~uint64_t{0}), HasSubstr("key.text would make the header longer"));
    EXPECT_THAT(refusal_with("key.real", 8, huge), HasSubstr("key.real claims"));
    EXPECT_THAT(refusal_with("other", rank_at, 1U << 31), HasSubstr("other claims 2147483648 dimensions"));
    EXPECT_THAT(refusal_with("other", dims_at, huge), HasSubstr("other has the impossible shape"));
}

TEST_F(GgufReader, RefusesAnAbsurdLengthThatFitsInALargeFile) {
    refusal_with("key.text", 4, uint64_t{100} << 20);
    std::filesystem::resize_file(path, 128 << 20);
    EXPECT_THAT(refusal([&] { open(path); }), HasSubstr("key.text would make the header longer than 64.0 MiB"));
}

TEST_F(GgufReader, RefusesBadKeys) {
    EXPECT_THAT(refusal_with("key.size", 0, 13U), HasSubstr("key.size has the unknown value type 13"));
    EXPECT_THAT(refusal_with("key.list", 4, ValueType::Array), HasSubstr("key.list holds nested arrays"));
    EXPECT_THAT(refusal_with("GGUF", 20, uint64_t{0}), HasSubstr("key 1 of 5 has no name"));
    image = file_image(sample_container());
    image.replace(image.find("key.flag"), 8, "key.text");
    EXPECT_THAT(refusal_of_image(), HasSubstr("the key key.text appears twice"));
}

TEST_F(GgufReader, RefusesForeignTypesByName) {
    EXPECT_THAT(refusal_with("other", type_at, 40U),
                HasSubstr("other has the type NVFP4 of llama.cpp (40), which is not supported"));
    EXPECT_THAT(refusal_with("other", type_at, 156U), HasSubstr("the type IQ3_KS of ik_llama.cpp (156)"));
    EXPECT_THAT(refusal_with("other", type_at, 42U),
                HasSubstr("the type Q2_0 of llama.cpp or F8_E4M3_B128 of an FP8 fork (42)"));
    // llama.cpp numbers its types without gaps, so each is either read or named.
    for (uint32_t id = 0; id <= 42; ++id) {
        if (gguf::size_of(TensorType(id)).name != nullptr) continue;
        EXPECT_THAT(refusal_with("other", type_at, id), HasSubstr(" of llama.cpp")) << id;
    }
}

TEST_F(GgufReader, RefusesBadTensors) {
    EXPECT_THAT(refusal_with("other", type_at, 999U), HasSubstr("other has the unknown type 999"));
    EXPECT_THAT(refusal_with("other", type_at, uint32_t(TensorType::ROCMFP2_AFFINE)), HasSubstr("unknown type 65643"));
    EXPECT_THAT(refusal_with("other", dims_at, uint64_t{0}), HasSubstr("impossible shape 0 x 3"));
    EXPECT_THAT(refusal_with("other", dims_at, uint64_t{48}), HasSubstr("do not divide into Q8_0 blocks of 32"));
    EXPECT_THAT(refusal_with("other", offset_at, uint64_t{36}), HasSubstr("not aligned to 32"));
    EXPECT_THAT(refusal_with("other", offset_at, uint64_t{64}), HasSubstr("other and third overlap"));
    EXPECT_THAT(refusal_with("other", offset_at, ~uint64_t{31}), HasSubstr("impossible offset"));
    image = file_image(sample_container());
    image.replace(image.find("third"), 5, "first");
    EXPECT_THAT(refusal_of_image(), HasSubstr("the tensor first appears twice"));
}

TEST_F(GgufReader, RefusesABadAlignment) {
    Container sample = sample_container();
    sample.metadata.set("general.alignment", 64U);
    for (const char alignment : {'\0', '\1', '\60'}) {
        image = file_image(sample);
        image[image.find("general.alignment") + 17 + 4] = alignment;
        EXPECT_THAT(refusal_of_image(), HasSubstr("not a power of two from 8"));
    }
}

}  // namespace
}  // namespace tandem::gguf
