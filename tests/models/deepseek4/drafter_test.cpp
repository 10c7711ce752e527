#include "models/deepseek4/synthetic/drafter.h"

#include <gmock/gmock.h>

#include "models/registry.h"
#include "support/refusal.h"

namespace tandem::models::deepseek4 {
namespace {

class DrafterFile : public testing::Test {
protected:
    std::string add(const gguf::Container& file) {
        config = read_config(target);
        tensors = find_tensors(target, config);
        return test::refusal([&] { add_drafter(file, config, tensors); });
    }
    [[nodiscard]] gguf::Container in_dialect(int index) const {
        return make_synthetic_drafter(target, drafter_dialects()[index]);
    }

    const gguf::Container target = make_synthetic({});
    Config config;
    Tensors tensors;
};

TEST_F(DrafterFile, FourDialectsNameTheSameThings) {
    const char* names[][4] = {
        {"dflash.fc.weight", "output_hc_fn.weight", "dflash.dspark.markov.w2", "blk.2.attn_kv.weight"},
        {"mtp.0.main_proj.weight", "mtp.2.hc_head_fn.weight", "mtp.2.markov_head.markov_w2.weight",
         "mtp.2.attn_kv.weight"},
        {"fc.weight", "output_hc_fn.weight", "markov_w2.weight", "blk.2.attn_kv.weight"},
        {"dspark.main_proj.weight", "dspark.hc_head_fn.weight", "dspark.markov_w2.weight", "dspark.2.attn_kv.weight"}};
    for (int dialect = 0; dialect < 4; ++dialect) {
        const gguf::Container file = in_dialect(dialect);
        ASSERT_EQ(add(file), "");
        EXPECT_EQ(config.drafter->taps, (std::vector{3, 4, 5}));
        EXPECT_EQ(config.target_layers(), 6);
        ASSERT_EQ(tensors.layers.size(), 9U);
        EXPECT_THAT(names[dialect],
                    testing::ElementsAre(tensors.drafter.projection->name, tensors.drafter.output_mix.fn->name,
                                         tensors.drafter.markov_output->name, tensors.layers[8].kv->name));
    }
    EXPECT_EQ(in_dialect(2).metadata.integers("dflash.target_layers"), (std::vector<int64_t>{4, 5, 6}));
}

TEST_F(DrafterFile, TheConfidenceHeadIsOptional) {
    gguf::Container file = in_dialect(2);
    file.tensors.pop_back();
    EXPECT_EQ(add(file), "");
    EXPECT_FALSE(tensors.drafter.confidence);
}

TEST_F(DrafterFile, OneThatDoesNotMatchIsRefused) {
    const auto with = [&](const char* key, auto value) {
        gguf::Container file = in_dialect(2);
        file.metadata.set(key, value);
        return add(file);
    };
    using testing::HasSubstr;
    EXPECT_THAT(with("dflash.embedding_length", 4096U), HasSubstr("embedding_length is 4096, but the model's is"));
    EXPECT_THAT(with("dflash.target_layers", std::vector{41, 42, 43}), HasSubstr("names layer 41"));
    EXPECT_THAT(with("dflash.block_size", 16U), HasSubstr("block_size is 16"));
    EXPECT_THAT(with("tokenizer.ggml.mask_token_id", 128799U), HasSubstr("mask_token_id is 128799"));
    EXPECT_THAT(with("dflash.dsv41_semantics", true), HasSubstr("V4.1"));
    EXPECT_THAT(with("dflash.hyper_connection.count", 0U), HasSubstr("another family"));
    EXPECT_THAT(add(target), HasSubstr("'deepseek4', which is no DSpark drafter"));
    gguf::Container uneven = in_dialect(1);
    std::ranges::find(uneven.tensors, "mtp.0.ffn_gate_exps.weight", &gguf::Tensor::name)->dims[2] = 32;
    EXPECT_THAT(add(uneven), HasSubstr("mtp.0.ffn_gate_inp.weight has the shape"));
}

TEST_F(DrafterFile, ItMayHaveMoreExpertsThanAPrunedModel) {
    const gguf::Container file = make_synthetic_drafter(make_synthetic({.expert_count = 32}), drafter_dialects()[1]);
    ASSERT_EQ(add(file), "");
    EXPECT_EQ(config.layers[5].experts, 16);
    EXPECT_EQ(config.layers[6].experts, 32);
    EXPECT_EQ(open_architecture(target, {&file})->expert_layers().back().experts(), 32);
}

}  // namespace
}  // namespace tandem::models::deepseek4
