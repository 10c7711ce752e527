// What a granitemoe file must hold.
#include <gmock/gmock.h>

#include "models/granitemoe/tensors.h"
#include "models/registry.h"
#include "support/refusal.h"

namespace tandem::models::granitemoe {
namespace {

using testing::HasSubstr;

class GraniteFile : public testing::Test {
protected:
    std::string refusal() {
        return test::refusal([&] { open_architecture(file); });
    }

    template <class T>
    std::string refusal_with(const std::string& key, const T& value) {
        const gguf::Metadata intact = file.metadata;
        file.metadata.set("granitemoe." + key, value);
        std::string message = refusal();
        file.metadata = intact;
        return message;
    }

    void add_tensor(const char* name) {
        file.tensors.push_back(file.tensors.front());
        file.tensors.back().name = name;
    }

    gguf::Container file = open_model("synthetic:granite-tiny");
};

TEST_F(GraniteFile, HasThePublishedSizes) {
    const auto parameters = [](const char* name) {
        uint64_t count = 0;
        for (const gguf::Tensor& tensor : open_model(name).tensors)
            count += tensor.bytes / gguf::row_bytes(tensor.type, tensor.dims[0]) * tensor.dims[0];
        return count;
    };
    EXPECT_EQ(parameters("synthetic:granite"), 1'334'628'352U);
    EXPECT_EQ(parameters("synthetic:granite-3b"), 3'298'793'472U);
    const Config config = read_config(open_model("synthetic:granite"));
    EXPECT_EQ(std::tuple(config.heads, config.kv_heads, config.head_width), std::tuple(16, 8, 64));
    EXPECT_EQ(std::tuple(config.embedding_scale, config.attention_scale, config.residual_scale, config.logit_divisor),
              std::tuple(12.0F, 0.015625F, 0.22F, 6.0F));
}

TEST_F(GraniteFile, TiesItsHeadUnlessItHasOne) {
    EXPECT_EQ(find_tensors(file, read_config(file)).output->name, "token_embd.weight");
    add_tensor("output.weight");
    EXPECT_EQ(find_tensors(file, read_config(file)).output->name, "output.weight");
}

TEST_F(GraniteFile, ATokenReadsItsRoutesAndTheHeadButNoEmbedding) {
    const auto bytes = [&](const char* name) { return file.find(name)->bytes; };
    uint64_t all = 0;
    for (const gguf::Tensor& tensor : file.tensors) all += tensor.bytes;
    const uint64_t experts = 3 * (2 * bytes("blk.0.ffn_up_exps.weight") + bytes("blk.0.ffn_down_exps.weight"));
    const auto model = open_architecture(file);
    EXPECT_EQ(model->routed_expert_bytes(), experts);
    EXPECT_EQ(model->bytes_per_token(0, 8), all - experts / 2);
}

TEST_F(GraniteFile, RefusesAnyMissingTensorOrKey) {
    for (gguf::Tensor& each : file.tensors) {
        const std::string name = std::exchange(each.name, "renamed");
        EXPECT_EQ(refusal(), "the model lacks the tensor " + name);
        each.name = name;
    }
    const gguf::Metadata intact = file.metadata;
    for (const std::string key : {"attention.scale", "embedding_scale", "residual_scale", "logit_scale"}) {
        file.metadata.erase("granitemoe." + key);
        EXPECT_EQ(refusal(), "the model lacks the key granitemoe." + key);
        file.metadata = intact;
    }
}

TEST_F(GraniteFile, RefusesWhatTheForwardPassWouldIgnore) {
    EXPECT_THAT(refusal_with("expert_shared_feed_forward_length", 1024), HasSubstr("is 1024, and only 0"));
    EXPECT_THAT(refusal_with("rope.scaling.type", std::string("yarn")), HasSubstr("scaled RoPE is not supported"));
    EXPECT_THAT(refusal_with("rope.scaling.finetuned", false), HasSubstr("attention without RoPE"));
    EXPECT_THAT(refusal_with("rope.dimension_count", 32), HasSubstr("is 32, and only 64"));
    EXPECT_EQ(refusal_with("rope.scaling.finetuned", true), "");
    add_tensor("blk.0.attn_q.bias");
    EXPECT_THAT(refusal(), HasSubstr("has the tensor blk.0.attn_q.bias, which Granite's forward pass does not use"));
}

TEST_F(GraniteFile, RefusesHeadsThatTheOperationsAreNotBuiltFor) {
    EXPECT_THAT(refusal_with("attention.head_count", 16), HasSubstr("heads have a width of 32"));
    EXPECT_THAT(refusal_with("attention.head_count_kv", 3), HasSubstr("does not divide the 8 heads"));
}

TEST_F(GraniteFile, AnUnsupportedRelativeIsRefusedWithTheNamesThatRun) {
    file.metadata.set("general.architecture", "granitehybrid");
    EXPECT_EQ(refusal(),
              "the model's architecture is 'granitehybrid'; only deepseek4 (DeepSeek V4), deepseek41 (DeepSeek V4.1) "
              "and granitemoe (Granite MoE) "
              "are supported");
}

}  // namespace
}  // namespace tandem::models::granitemoe
