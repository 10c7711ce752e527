// What V4.1's files may hold, and the one line that each fault gets before any weight is read.
#include <gmock/gmock.h>

#include "models/deepseek41/config.h"
#include "models/registry.h"
#include "support/refusal.h"

namespace tandem::models::deepseek41 {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Layers = std::vector<uint32_t>;

gguf::Container unreadable(gguf::Container file) {
    for (gguf::Tensor& tensor : file.tensors)
        tensor.read = [name = tensor.name](uint64_t, std::span<std::byte>) { ADD_FAILURE() << name << " was read"; };
    return file;
}

class V41File : public testing::Test {
protected:
    template <class T>
    [[nodiscard]] std::string refusal_with(const std::string& key, const T& value) const {
        gguf::Container changed = file;
        changed.metadata.set("deepseek41." + key, value);
        return test::refusal([&] { return open_architecture(changed); });
    }
    [[nodiscard]] std::string refusal() const {
        return test::refusal([&] { return open_architecture(file); });
    }

    // Its ratios are 0, 0, 2, 2, 2 and then 1. Rows come from layers 2, 4 and 5, and selections also from 7 and 9.
    gguf::Container file = unreadable(open_model("synthetic:v41-tiny"));
};

TEST_F(V41File, TheFullPresetHasTheRealRolesAndSizes) {
    const gguf::Container full = open_model("synthetic:v41-full:ud-iq1-s");
    const Config config = read_config(full);
    EXPECT_THAT(config.row_sources, ElementsAre(2, 8, 14, 20));
    EXPECT_THAT(config.index_sources, ElementsAre(2, 8, 14, 20, 24, 28, 32, 36));
    EXPECT_THAT(config.engram.layers, ElementsAre(1, 14));
    EXPECT_EQ(config.half_depth().key_reach(20) + 1, 2541);
    EXPECT_EQ(full.find("per_layer_token_embd.weight")->dims[1], 768022850U);
    uint64_t bytes = 0;
    for (const gguf::Tensor& tensor : full.tensors) bytes += tensor.bytes;
    EXPECT_NEAR(double(bytes), 233e9, 1.5e9);
}

TEST_F(V41File, SourcesMustAgreeWithTheRatios) {
    const std::string rows = "attention.kv_source_layers", selections = "attention.indexer.source_layers";
    const std::string candidates = "attention.indexer.candidate_source_layer";
    EXPECT_EQ(refusal(), "");
    EXPECT_THAT(refusal_with(rows, Layers{1, 2, 4, 5}), HasSubstr("kv_source_layers names layer 1, whose ratio is 0"));
    EXPECT_THAT(refusal_with(rows, Layers{2, 4, 10}), HasSubstr("names layer 10, but the model has 10 layers"));
    EXPECT_THAT(refusal_with(rows, Layers{2, 4}),
                HasSubstr("layer 5 has the ratio 1, but deepseek41.attention.kv_source_layers"));
    EXPECT_THAT(refusal_with(rows, Layers{4, 5}), HasSubstr("layer 2 has the ratio 2, but"));
    EXPECT_THAT(refusal_with(selections, Layers{2, 5, 7, 9}), HasSubstr("layer 4 makes compressed rows, but"));
    EXPECT_THAT(refusal_with(candidates, 6),
                HasSubstr("is 6, but deepseek41.attention.indexer.source_layers does not name"));
    EXPECT_THAT(refusal_with(candidates, 4), HasSubstr("whose ratio is not that of the index source 5"));
    EXPECT_EQ(refusal_with(candidates, -1), "");
    EXPECT_THAT(refusal_with("attention.indexer.candidate_top_k_blocks", 1U), HasSubstr("may not hold the 8 rows"));
    EXPECT_THAT(refusal_with("attention.compress_ratios", Layers(10, 4)), HasSubstr("only 0, 1 and 2 are supported"));
}

TEST_F(V41File, TheHashMustStayInsideTheTable) {
    std::vector<uint64_t> values(48, 2);
    values[30] = 100000;
    EXPECT_THAT(refusal_with("ple.head_vocab_sizes", values), HasSubstr("and the prime 100000, but the tensor"));
    EXPECT_THAT(refusal_with("ple.head_offsets", values), HasSubstr("column 30 has the offset 100000"));
    values[30] = 1;
    EXPECT_THAT(refusal_with("ple.head_vocab_sizes", values), HasSubstr("head_vocab_sizes holds 1, outside"));
    EXPECT_THAT(refusal_with("ple.layer_multipliers", values),
                HasSubstr("has 48 entries, but the model's sizes call for 8"));
    EXPECT_THAT(refusal_with("ple.layers", Layers{4, 1}), HasSubstr("in ascending order"));
    EXPECT_THAT(refusal_with("engram.pad_token_id", 384U), HasSubstr("pad_token_id is 384"));
    file.tensors.pop_back();
    EXPECT_THAT(refusal(), HasSubstr("lacks its Engram table"));
    file.metadata.erase("deepseek41.ple.layers");
    EXPECT_EQ(refusal(), "") << "a model may have no Engram";
}

TEST_F(V41File, OtherDialectsAreNamed) {
    file.metadata.erase("deepseek41.ple.layers");
    EXPECT_THAT(refusal_with("engram.layer_ids", Layers{1, 4}), HasSubstr("dialect of ik_llama.cpp"));
    EXPECT_THAT(refusal_with("engram.layers", Layers{1, 4}), HasSubstr("dialect of Project Maya"));
    EXPECT_THAT(refusal_with("engram.file", "table.gguf"), HasSubstr("dialect of AtomicChat"));
}

TEST_F(V41File, APrunedFileMayKeepOtherExpertsInEachLayer) {
    const gguf::Container pruned = make_synthetic({.preset = "v41-tiny", .expert_count = 9});
    for (gguf::Tensor& tensor : file.tensors)
        if (tensor.name.starts_with("blk.3.")) tensor = *pruned.find(tensor.name);
    const std::vector<experts::ExpertLayer> layers = open_architecture(file)->expert_layers();
    EXPECT_EQ(std::pair(layers[2].experts(), layers[3].experts()), std::pair(16, 9));
}

TEST_F(V41File, ADrafterOfTheOtherModelIsRefused) {
    const gguf::Container v4 = open_model("synthetic:tiny");
    const gguf::Container v4_drafter = unreadable(family_of(v4).make_synthetic_drafter(v4));
    gguf::Container drafter = unreadable(family_of(file).make_synthetic_drafter(file));
    const auto refusal_of = [](const gguf::Container& target, const gguf::Container& with) {
        return test::refusal([&] { return open_architecture(target, {&with}); });
    };
    EXPECT_EQ(open_architecture(file, {&drafter})->drafter().value_or(DrafterSizes{}).experts_used, 3);
    EXPECT_THAT(refusal_of(file, v4_drafter), HasSubstr("it is for DeepSeek V4,"));
    EXPECT_THAT(refusal_of(v4, drafter), HasSubstr("it is for DeepSeek V4.1,"));
    drafter.metadata.set("general.architecture", "deepseek41-dflash-draft");
    EXPECT_THAT(refusal_of(file, drafter), HasSubstr("dialect of lucebox"));
}

}  // namespace
}  // namespace tandem::models::deepseek41
