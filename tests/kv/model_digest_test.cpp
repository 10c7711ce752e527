// The digest that is noted for a large model belongs to the bytes that were opened.
#include "kv/model_digest.h"

#include <gtest/gtest.h>

#include "formats/gguf/writer.h"
#include "support/files.h"

namespace tandem::kv {
namespace {

namespace fs = std::filesystem;

class NotedDigest : public testing::Test {
protected:
    void SetUp() override {
        gguf::Container model;
        model.tensors.push_back(
            gguf::make_tensor("weights", gguf::TensorType::F32, {size / 4}, std::vector<std::byte>(size)));
        gguf::write(model, path);
        fs::create_directory(notes);
    }

    static constexpr uint64_t size = 64 << 20;
    test::TemporaryFolder folder;
    const fs::path path = folder / "model.gguf", notes = folder / "notes";
};

TEST_F(NotedDigest, DoesNotSurviveAnOverwriteThatRestoresTheTime) {
    const Digest before = model_digest(gguf::open(path), notes);
    ASSERT_FALSE(fs::is_empty(notes));
    EXPECT_EQ(model_digest(gguf::open(path), notes), before);
    test::overwrite_keeping_time(path, size / 2, "y");
    EXPECT_NE(model_digest(gguf::open(path), notes), before);
}

TEST_F(NotedDigest, IsNotGivenToAFileThatTookTheName) {
    const gguf::Container opened = gguf::open(path);
    fs::copy_file(path, folder / "new.gguf");
    test::overwrite_keeping_time(folder / "new.gguf", size / 2, "y");
    fs::rename(folder / "new.gguf", path);
    const Digest of_opened = model_digest(opened, notes);
    EXPECT_NE(model_digest(gguf::open(path), notes), of_opened);
}

}  // namespace
}  // namespace tandem::kv
