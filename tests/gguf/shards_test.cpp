#include <gmock/gmock.h>

#include "formats/gguf/file_names.h"
#include "gguf/sample.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::gguf {
namespace {

// Writes the sample in three shards, of which the first holds only the metadata.
class GgufShards : public testing::Test {
protected:
    GgufShards() {
        write_shard(0, {});
        write_shard(1, {0, 1});
        write_shard(2, {2});
    }

    [[nodiscard]] std::filesystem::path shard(int index) const { return folder / ShardName{"m", 0, 3}.sibling(index); }

    void write_shard(int index, const std::vector<int>& tensors) {
        Container part;
        if (index == 0) part.metadata = sample.metadata;
        part.metadata.set("split.no", static_cast<uint16_t>(index));
        part.metadata.set("split.count", uint16_t{3});
        part.metadata.set("split.tensors.count", int32_t{3});
        for (const int tensor : tensors) part.tensors.push_back(sample.tensors[tensor]);
        test::write_file(shard(index), file_image(part));
    }

    static void expect_refusal(const std::filesystem::path& path, const std::string& cause) {
        EXPECT_THAT(test::refusal([&] { open(path); }), testing::HasSubstr(cause));
    }

    test::TemporaryFolder folder;
    const Container sample = sample_container();
};

TEST_F(GgufShards, AnyOfThemGivesTheWholeModel) {
    for (int index = 0; index < 3; ++index) {
        const Container model = open(shard(index));
        EXPECT_EQ(file_image(model), file_image(sample));
        EXPECT_EQ(model.files, (std::vector{shard(0), shard(1), shard(2)}));
        for (const Tensor& tensor : model.tensors) {
            EXPECT_EQ(std::string(reinterpret_cast<const char*>(tensor.mapped), tensor.bytes), bytes_of(tensor));
        }
    }
}

TEST_F(GgufShards, AMissingOrCutOneIsNamed) {
    std::filesystem::resize_file(shard(1), std::filesystem::file_size(shard(1)) - 64);
    expect_refusal(shard(0), "m-00002-of-00003.gguf: truncated");
    std::filesystem::remove(shard(1));
    expect_refusal(shard(2), "m-00002-of-00003.gguf is missing; download all 3 shards into one folder");
    std::filesystem::remove(shard(0));
    expect_refusal(shard(2), "m-00001-of-00003.gguf is missing, with 1 more");
}

TEST_F(GgufShards, ALinkOfAnotherNameLeadsToThem) {
    std::filesystem::create_directory(folder / "links");
    std::filesystem::create_symlink(".." / std::filesystem::path(shard(1)).filename(), folder / "links/model.gguf");
    EXPECT_EQ(open(folder / "links/model.gguf").tensors.size(), open(shard(0)).tensors.size());
}

TEST_F(GgufShards, ARenamedOneIsNamed) {
    std::filesystem::copy(shard(0), folder / "model.gguf");
    expect_refusal(folder / "model.gguf", "is one of 3 shards, and the others are found by name");
    std::filesystem::copy(shard(1), shard(2), std::filesystem::copy_options::overwrite_existing);
    expect_refusal(shard(0), "m-00003-of-00003.gguf holds shard 2 of 3, not 3 of 3");
}

TEST_F(GgufShards, ThoseOfAnotherSplitAreRefused) {
    write_shard(2, {1, 2});
    expect_refusal(shard(0), "repeats the tensor other");
    write_shard(2, {});
    expect_refusal(shard(0), "hold 2 tensors, not 3");
}

TEST_F(GgufShards, ARawPieceIsToldHowToJoin) {
    const std::string image = file_image(sample);
    for (const char* name : {"w.gguf.part00", "w.gguf.part1of2", "w.gguf.part"}) {
        test::write_file(folder / name, image.substr(0, image.size() - 64));
    }
    test::write_file(folder / "w.gguf.part01", image.substr(image.size() - 64));
    for (const char* name : {"w.gguf.part00", "w.gguf.part01", "w.gguf.part1of2", "w.gguf"}) {
        expect_refusal(folder / name, "join all the pieces in order, as with `cat 'w.gguf'.part* > 'w.gguf'`");
    }
    expect_refusal(folder / "w.gguf.part", "truncated");
}

TEST(GgufShardName, HasTwoNumbersOfFiveDigits) {
    EXPECT_EQ(parse_shard_name("a/b-00002-of-00010.gguf")->sibling(9), "a/b-00010-of-00010.gguf");
    for (const char* name : {"b.gguf", "b-00000-of-00002.gguf", "b-00003-of-00002.gguf", "b-0001x-of-00002.gguf",
                             "b-00001-of-00002.ggml"}) {
        EXPECT_FALSE(parse_shard_name(name)) << name;
    }
}

}  // namespace
}  // namespace tandem::gguf
