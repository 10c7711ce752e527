// The mixed types' tables, written here field by field.
#include "models/deepseek4/codebooks.h"

#include <gmock/gmock.h>

#include <bit>

#include "formats/quant/dequantise.h"
#include "models/deepseek4/family.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::models::deepseek4 {
namespace {

using gguf::TensorType;
using test::refusal;
using testing::HasSubstr;

std::string table_words(std::initializer_list<uint32_t> words) {
    return {reinterpret_cast<const char*>(words.begin()), 4 * words.size()};
}

// The bfloat16 numbers first, first + 1, ...
std::string table_levels(int first, int count) {
    std::string bytes;
    for (int i = first; i < first + count; ++i) bytes += table_words({std::bit_cast<uint32_t>(float(i))}).substr(2);
    return bytes;
}

// Every stored code is 1 and every scale 1. The second half of each block reads the second book.
gguf::Tensor mixed_tensor(const char* name, TensorType type, const std::vector<uint64_t>& dims) {
    const std::string block = type == TensorType::ROCMFP2_MIX
                                  ? "\x55\x55\x55\x55\x55\x55\x55\x55\x40\xc0"
                                  : "\x49\x92\x24\x49\x92\x24\x49\x92\x24\x49\x92\x24\x40\xc0";
    std::string bytes;
    while (bytes.size() < gguf::tensor_bytes(name, type, dims)) bytes += block;
    return gguf::make_tensor(name, type, dims, std::as_bytes(std::span(bytes)));
}

class CodebookTables : public testing::Test {
protected:
    CodebookTables() {
        bare.tensors = {mixed_tensor("blk.3.ffn_down_exps.weight", TensorType::ROCMFP3_MIX, {32, 1, 2}),
                        mixed_tensor("blk.12.ffn_up_exps.weight", TensorType::ROCMFP2_MIX, {32, 1, 2}),
                        mixed_tensor("blk.0.attn_kv.weight", TensorType::ROCMFP2_MIX, {32, 2})};
    }

    [[nodiscard]] gguf::Container embedding(const std::map<std::string, std::string>& all) const {
        gguf::Container model = bare;
        for (const auto& [name, bytes] : all)
            model.metadata.set("deepseek4." + name + ".sidecar", std::vector<uint8_t>(bytes.begin(), bytes.end()));
        return model;
    }
    [[nodiscard]] std::string refusal_with(const std::string& name, const std::string& bytes) const {
        std::map<std::string, std::string> changed = tables;
        changed[name] = bytes;
        gguf::Container model = embedding(changed);
        return refusal([&] { family().add_codebooks(model); });
    }
    [[nodiscard]] std::string refusal_with(const std::string& name, size_t offset, const std::string& bytes) const {
        return refusal_with(name, std::string(tables.at(name)).replace(offset, bytes.size(), bytes));
    }

    // Of each half of each row. The second tensor's first expert has the fixed levels.
    static void expect_the_weights(const gguf::Container& model) {
        const std::vector<std::vector<float>> want{{11, 19, 27, 35}, {0, 0, 59, 63}, {71, 75, 71, 75}};
        for (size_t i = 0; i < want.size(); ++i) {
            const std::vector<float> got = quant::dequantise(model.tensors[i]);
            for (size_t j = 0; j < got.size(); ++j) ASSERT_EQ(got[j], want[i][j / 16]) << "tensor " << i << ", " << j;
        }
    }

    gguf::Container bare;
    const std::map<std::string, std::string> tables{
        {"p4mix", std::string("P4MIXv1\0", 8) + table_words({1, 0, 3, 2, 1, 32, 2, 8}) + std::string("\1\1\0\0", 4) +
                      table_levels(10, 32)},
        {"gumix", std::string("GUMIXs1\0", 8) + table_words({1, 0, 12, 1, 2, 1, 32, 2, 4}) + std::string("\0\1", 2) +
                      table_levels(50, 16)},
        {"dmix", std::string("DMIXs1\0\0", 8) + table_words({1, 0, 0, 2, 106, 1, 2, 4, 1}) + table_levels(70, 8)}};
};

TEST_F(CodebookTables, AreReadFromTheMetadataAndWrittenBack) {
    gguf::Container model = embedding(tables);
    attach_codebooks(model);
    expect_the_weights(model);

    model.metadata = {};
    embed_codebooks(model);
    for (const auto& [name, bytes] : tables)
        EXPECT_EQ(model.metadata.find("deepseek4." + name + ".sidecar")->encoded, bytes) << name;
}

TEST_F(CodebookTables, AreReadFromBesideAnyShard) {
    const test::TemporaryFolder folder;
    bare.files = {folder / "m-00001-of-00002.gguf", folder / "m-00002-of-00002.gguf"};
    for (const auto& [name, bytes] : tables)
        test::write_file(bare.files[name == "dmix" ? 1 : 0].string() + "." + name + ".bin", bytes);
    attach_codebooks(bare);
    expect_the_weights(bare);
}

TEST_F(CodebookTables, AreReadFromBesideALinksTarget) {
    const test::TemporaryFolder folder;
    bare.files = {folder / "link.gguf"};
    std::filesystem::create_symlink("m.gguf", bare.files[0]);
    for (const auto& [name, bytes] : tables) test::write_file((folder / "m.gguf.").string() + name + ".bin", bytes);
    attach_codebooks(bare);
    expect_the_weights(bare);
}

TEST_F(CodebookTables, AMissingOneIsNamedWithWhatToDo) {
    const test::TemporaryFolder folder;
    bare.files = {folder / "m.gguf"};
    const auto attach = [&] { family().add_codebooks(bare); };
    EXPECT_THAT(refusal(attach), testing::AllOf(HasSubstr("blk.3.ffn_down_exps.weight needs codebooks"),
                                                HasSubstr("deepseek4.p4mix.sidecar"),
                                                HasSubstr("m.gguf.p4mix.bin; download that file")));
    test::write_file(folder / "m.gguf.p4mix.bin", "");
    std::filesystem::resize_file(folder / "m.gguf.p4mix.bin", (64 << 20) + 1);
    EXPECT_THAT(refusal(attach), HasSubstr("m.gguf.p4mix.bin is larger than 64"));
    EXPECT_THAT(refusal([&] { quant::dequantise(bare.tensors[0]); }), HasSubstr("lacks its codebooks"));

    bare.tensors = {mixed_tensor("blk.0.ffn_up_exps.weight", TensorType::ROCMFP3_MIX, {32, 1, 2})};
    EXPECT_THAT(refusal(attach), HasSubstr("Q3_1_ROCMFP3_MIX, but no codebook table can cover"));
}

TEST_F(CodebookTables, AreRefusedIfCutAnywhere) {
    for (const auto& [name, bytes] : tables)
        for (size_t size = 0; size < bytes.size(); ++size)
            ASSERT_THAT(refusal_with(name, bytes.substr(0, size)), HasSubstr("it is cut short")) << name << size;
}

TEST_F(CodebookTables, AreRefusedByTheirFault) {
    const auto word = [](uint32_t value) { return table_words({value}); };
    const std::string& down = tables.at("p4mix");
    EXPECT_THAT(refusal_with("gumix", 5, "v"), HasSubstr("begins with 'GUMIXv1', not GUMIXs1"));
    EXPECT_THAT(refusal_with("p4mix", 8, word(~0U)), HasSubstr("cut short"));
    EXPECT_THAT(refusal_with("p4mix", down + "x"), HasSubstr("1 bytes after its 1 entries"));
    EXPECT_THAT(refusal_with("p4mix", down.substr(0, 8) + word(0) + word(0)), HasSubstr("no entry for blk.3.ffn_down"));
    EXPECT_THAT(refusal_with("p4mix", down.substr(0, 8) + word(2) + down.substr(12) + down.substr(16)),
                HasSubstr("two entries for blk.3"));
    EXPECT_THAT(refusal_with("p4mix", 16, word(4)), HasSubstr("blk.4.ffn_down_exps.weight, which the model lacks"));
    EXPECT_THAT(refusal_with("p4mix", 20, word(~0U)), HasSubstr("the shape 32 x 1 x 4294967295, not 32 x 1 x 2"));
    EXPECT_THAT(refusal_with("p4mix", 36, word(4)), HasSubstr("2 codebooks of 4 levels, not 2 of 8"));
    EXPECT_THAT(refusal_with("p4mix", 41, "\2"), HasSubstr("the unknown mode 2"));
    EXPECT_THAT(refusal_with("p4mix", 43, "\1"), HasSubstr("it rotates"));
    EXPECT_THAT(refusal_with("p4mix", 46, "\x80\xff"), HasSubstr("not finite"));
    EXPECT_THAT(refusal_with("gumix", 16, word(3) + word(2)), HasSubstr("whose type is Q3_1_ROCMFP3_MIX"));
    EXPECT_THAT(refusal_with("gumix", 20, word(3)), HasSubstr("unknown matrix 3"));
    EXPECT_THAT(refusal_with("dmix", 24, word(105)), HasSubstr("the type 105, not 106"));
    for (const uint32_t slices : {0, 3}) EXPECT_THAT(refusal_with("dmix", 28, word(slices)), HasSubstr("slices"));
    EXPECT_EQ(refusal_with("dmix", 28, word(2)), "");

    bare.metadata.set("deepseek4.p4mix.sidecar", "text");
    EXPECT_THAT(refusal([&] { attach_codebooks(bare); }), HasSubstr("not an array of bytes"));
}

}  // namespace
}  // namespace tandem::models::deepseek4
