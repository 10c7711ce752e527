#include "models/deepseek4/config.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "models/registry.h"
#include "support/refusal.h"

namespace tandem::models::deepseek4 {
namespace {

using testing::HasSubstr;

class ModelConfig : public testing::Test {
protected:
    template <class T>
    void set(const std::string& key, const T& value) {
        file.metadata.set("deepseek4." + key, value);
    }

    void add_tensor(const char* name) {
        file.tensors.push_back(file.tensors.front());
        file.tensors.back().name = name;
    }

    std::string refusal() {
        return test::refusal([&] {
            family_of(file);
            read_config(file);
        });
    }

    template <class T>
    std::string refusal_with(const std::string& key, const T& value) {
        const gguf::Metadata intact = file.metadata;
        set(key, value);
        std::string message = refusal();
        file.metadata = intact;
        return message;
    }

    gguf::Container file = open_model("synthetic:tiny");
};

TEST_F(ModelConfig, ReadsTheRealSizes) {
    const Config config = read_config(open_model("synthetic:full"));
    EXPECT_EQ(std::tuple(config.width, config.vocabulary, config.max_context), std::tuple(4096, 129280, 1048576));
    EXPECT_EQ(std::tuple(config.heads, config.query_rank, config.output_groups, config.output_rank),
              std::tuple(64, 1024, 8, 1024));
    EXPECT_EQ(std::tuple(config.window, config.index_heads, config.index_top_k), std::tuple(128, 64, 512));
    EXPECT_EQ(std::tuple(config.experts, config.experts_used, config.expert_width), std::tuple(256, 6, 2048));
    EXPECT_EQ(std::tuple(config.route_scale, config.normalise_routes), std::tuple(1.5f, true));
    EXPECT_EQ(std::tuple(config.norm_epsilon, config.mix_epsilon, config.sinkhorn_rounds),
              std::tuple(1e-6f, 1e-6f, 20));
    const RopeConfig& rope = config.rope;
    EXPECT_EQ(std::tuple(rope.base, rope.compressed_base, rope.yarn.factor), std::tuple(10000.0, 160000.0, 16.0));
    EXPECT_EQ(std::tuple(rope.yarn.context, rope.yarn.beta_fast, rope.yarn.beta_slow), std::tuple(65536.0, 32.0, 1.0));
    ASSERT_EQ(config.layers.size(), 43U);
    EXPECT_EQ(std::tuple(config.layers[1].ratio, config.layers[41].ratio, config.layers[42].ratio),
              std::tuple(0, 128, 4));
    EXPECT_EQ(std::tuple(config.layers[2].hash_routed, config.layers[3].hash_routed), std::tuple(true, false));
    EXPECT_EQ(std::tuple(config.layers[42].expert_clamp, config.layers[42].shared_clamp), std::tuple(10.0f, 10.0f));
}

TEST_F(ModelConfig, DerivesTheKeysThatSomeConvertersLeaveOut) {
    for (const std::string key :
         {"vocab_size", "attention.output_group_count", "attention.output_lora_rank", "attention.compress_ratios",
          "attention.compress_rope_freq_base", "expert_gating_func", "hash_layer_count", "hyper_connection.count",
          "hyper_connection.sinkhorn_iterations", "hyper_connection.epsilon", "nextn_predict_layers"}) {
        file.metadata.erase("deepseek4." + key);
    }
    set("rope.freq_base_swa", 123456.0f);
    const Config config = read_config(file);
    EXPECT_EQ(std::tuple(config.vocabulary, config.output_groups, config.output_rank), std::tuple(384, 2, 128));
    EXPECT_EQ(std::tuple(config.sinkhorn_rounds, config.mix_epsilon, config.rope.compressed_base),
              std::tuple(20, 1e-6f, 123456.0));
    ASSERT_EQ(config.layers.size(), 6U);
    EXPECT_EQ(std::tuple(config.layers[1].ratio, config.layers[2].ratio, config.layers[3].ratio),
              std::tuple(0, 4, 128));
    EXPECT_EQ(std::tuple(config.layers[2].hash_routed, config.layers[3].hash_routed), std::tuple(true, false));
}

TEST_F(ModelConfig, LeavesOutAPredictionLayerOnlyIfTheFileHasOne) {
    EXPECT_EQ(read_config(file).layers.size(), 6U);
    set("block_count", uint64_t{7});
    add_tensor("blk.6.nextn.eh_proj.weight");
    EXPECT_EQ(read_config(file).layers.size(), 6U);
}

TEST_F(ModelConfig, ReadsClampsByLayerOrForAll) {
    set("swiglu_clamp_exp", 7);
    set("swiglu_clamp_shexp", std::vector<float>{1, 0, 3, 4, 5, 6, 7});
    const Config config = read_config(file);
    EXPECT_EQ(std::tuple(config.layers[5].expert_clamp, config.layers[5].shared_clamp), std::tuple(7.0f, 6.0f));
    EXPECT_TRUE(std::isinf(config.layers[1].shared_clamp));
}

TEST_F(ModelConfig, RefusesOtherModels) {
    file.metadata.set("general.architecture", "llama");
    EXPECT_THAT(refusal(), HasSubstr("architecture is 'llama'"));
    file.metadata.set("general.architecture", "deepseek4");
    add_tensor("blk.1.engram_embd.weight");
    EXPECT_THAT(refusal(), HasSubstr("V4.1"));
    file.tensors.clear();
    EXPECT_THAT(refusal(), HasSubstr("holds no tensors"));
    file.metadata.erase("general.architecture");
    EXPECT_THAT(refusal(), HasSubstr("lacks the key general.architecture"));
}

TEST_F(ModelConfig, RefusesSizesThatTheOperationsAreNotBuiltFor) {
    const std::pair<const char*, int64_t> sizes[] = {{"attention.key_length", 256},
                                                     {"attention.value_length", 128},
                                                     {"rope.dimension_count", 32},
                                                     {"attention.indexer.key_length", 64},
                                                     {"hyper_connection.count", 2},
                                                     {"attention.compress_ratios", 2},
                                                     {"attention.head_count_kv", 8},
                                                     {"attention.output_group_count", 3},
                                                     {"expert_shared_count", 2},
                                                     {"expert_gating_func", 1},
                                                     {"block_count", 0},
                                                     {"block_count", (int64_t{1} << 32) + 6},
                                                     {"vocab_size", -1}};
    for (const auto& [key, size] : sizes) {
        EXPECT_THAT(refusal_with(key, size), HasSubstr(fmt::format("deepseek4.{} is {}", key, size)));
    }
}

TEST_F(ModelConfig, AcceptsEachLimitAndRefusesOneMore) {
    const std::pair<const char*, int> limits[] = {{"expert_count", 1024},
                                                  {"expert_used_count", 8},
                                                  {"embedding_length", 8192},
                                                  {"attention.sliding_window", 1024},
                                                  {"attention.indexer.top_k", 65536}};
    for (const auto& [key, limit] : limits) {
        EXPECT_EQ(refusal_with(key, limit), "");
        EXPECT_THAT(refusal_with(key, limit + 1), HasSubstr(fmt::format("deepseek4.{} is {}", key, limit + 1)));
    }
    EXPECT_THAT(refusal_with("expert_count", 5), HasSubstr("expert_used_count is 6"));
}

TEST_F(ModelConfig, RefusesUnusableValues) {
    constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
    EXPECT_THAT(refusal_with("rope.freq_base", not_a_number), HasSubstr("rope.freq_base is nan"));
    EXPECT_THAT(refusal_with("expert_weights_scale", 1e300), HasSubstr("must be a finite number"));
    EXPECT_THAT(refusal_with("attention.layer_norm_rms_epsilon", 1e-300), HasSubstr("above 0"));
    EXPECT_THAT(refusal_with("swiglu_clamp_exp", not_a_number), HasSubstr("swiglu_clamp_exp holds nan"));
    EXPECT_THAT(refusal_with("rope.scaling.type", "linear"), HasSubstr("only yarn"));
    EXPECT_THAT(refusal_with("attention.compress_ratios", std::vector<int>{0, 0}), HasSubstr("2 entries for 6 layers"));
    EXPECT_THAT(refusal_with("block_count", "six"), HasSubstr("block_count should hold an integer"));
    file.metadata.erase("deepseek4.expert_count");
    EXPECT_EQ(refusal(), "the model lacks the key deepseek4.expert_count");
}

}  // namespace
}  // namespace tandem::models::deepseek4
