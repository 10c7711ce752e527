#include "models/deepseek4/tensors.h"

#include <gmock/gmock.h>

#include "models/synthetic/synthetic.h"
#include "support/refusal.h"

namespace tandem::models::deepseek4 {
namespace {

using enum gguf::TensorType;
using testing::HasSubstr;
using testing::StartsWith;

class ModelTensors : public testing::Test {
protected:
    std::string refusal() {
        return test::refusal([&] { find_tensors(file, config); });
    }

    gguf::Tensor& tensor(std::string_view name) { return file.tensors.at(file.find(name) - file.tensors.data()); }

    // Four layers have every kind of attention and routing.
    gguf::Container file = make_synthetic({.layers = 4});
    Config config = read_config(file);
};

// Many roles share a shape, so validation alone would not notice two of them swapped.
TEST_F(ModelTensors, GivesEachRoleItsTensor) {
    const Tensors found = find_tensors(file, config);
    EXPECT_EQ(found.embedding->name, "token_embd.weight");
    EXPECT_EQ(found.output->name, "output.weight");
    EXPECT_EQ(found.output_mix.norm->name, "output_norm.weight");
    const LayerTensors& layer = found.layers[2];
    const std::pair<WeightRef, const char*> roles[] = {{layer.attention_mix.fn, "hc_attn_fn"},
                                                       {layer.attention_mix.norm, "attn_norm"},
                                                       {layer.ffn_mix.base, "hc_ffn_base"},
                                                       {layer.ffn_mix.norm, "ffn_norm"},
                                                       {layer.kv_norm, "attn_kv_a_norm"},
                                                       {layer.compressor.kv, "attn_compressor_kv"},
                                                       {layer.compressor.gate, "attn_compressor_gate"},
                                                       {layer.index_compressor.ape, "indexer_compressor_ape"},
                                                       {layer.index_proj, "indexer.proj"},
                                                       {layer.router, "ffn_gate_inp"},
                                                       {layer.route_table, "ffn_gate_tid2eid"},
                                                       {layer.experts.gate, "ffn_gate_exps"},
                                                       {layer.experts.up, "ffn_up_exps"},
                                                       {layer.shared.gate, "ffn_gate_shexp"},
                                                       {layer.shared.up, "ffn_up_shexp"}};
    for (const auto& [role, name] : roles) EXPECT_EQ(role->name, fmt::format("blk.2.{}.weight", name));
}

TEST_F(ModelTensors, LeavesEmptyWhatALayerDoesNotHave) {
    const Tensors found = find_tensors(file, config);
    EXPECT_FALSE(found.layers[0].compressor.kv);
    EXPECT_FALSE(found.layers[0].router_bias);
    EXPECT_TRUE(found.layers[3].compressor.kv);
    EXPECT_FALSE(found.layers[3].index_q_b);
    EXPECT_FALSE(found.layers[3].route_table);
}

TEST_F(ModelTensors, AcceptsTheRealShapes) {
    file = open_model("synthetic:full");
    config = read_config(file);
    EXPECT_EQ(refusal(), "");
}

TEST_F(ModelTensors, RefusesAnyMissingTensor) {
    for (gguf::Tensor& each : file.tensors) {
        const std::string name = std::exchange(each.name, "renamed");
        EXPECT_EQ(refusal(), "the model lacks the tensor " + name);
        each.name = name;
    }
}

TEST_F(ModelTensors, RefusesAnyWrongDimension) {
    for (gguf::Tensor& each : file.tensors) {
        for (uint64_t& dim : each.dims) {
            dim *= 2;
            EXPECT_THAT(refusal(), StartsWith("the tensor " + each.name + " has the shape"));
            dim /= 2;
        }
    }
    tensor("blk.1.attn_q_a.weight").dims = {512, 256, 2};
    EXPECT_THAT(refusal(), HasSubstr("has the shape 512 x 256 x 2, but the model's sizes call for 512 x 256"));
}

TEST_F(ModelTensors, AcceptsExactlyTheTypesOfEachRole) {
    for (gguf::Tensor& each : file.tensors) {
        if (each.name.starts_with("blk.0.") || each.name.starts_with("blk.1.")) continue;
        const gguf::TensorType original = each.type;
        for (const gguf::TensorType type : {F32, F16, BF16, I32, Q8_0, Q2_K, Q4_K, IQ2_XXS}) {
            const bool is_float = type == F32 || type == F16 || type == BF16;
            const bool fits = original == I32 ? type == I32 : each.dims.size() == 1 ? is_float : type != I32;
            each.type = type;
            EXPECT_EQ(refusal().starts_with("the tensor " + each.name + " has the type"), !fits) << each.name;
        }
        each.type = original;
    }
}

TEST_F(ModelTensors, EachLayerHasTheExpertsThatItsTensorsHold) {
    for (const char* name : {"ffn_gate_exps.weight", "ffn_up_exps.weight", "ffn_down_exps.weight",
                             "ffn_gate_inp.weight", "exp_probs_b.bias"})
        tensor(std::string("blk.3.") + name).dims.back() = 12;
    config = read_config(file);
    EXPECT_EQ(refusal(), "");
    EXPECT_EQ(std::tuple(config.layers[2].experts, config.layers[3].experts, config.experts), std::tuple(16, 12, 16));
    tensor("blk.3.ffn_gate_inp.weight").dims.back() = 16;
    EXPECT_THAT(refusal(),
                HasSubstr("ffn_gate_inp.weight has the shape 512 x 16, but the model's sizes call for 512 x 12"));
}

TEST_F(ModelTensors, RefusesARouteToAnExpertThatDoesNotExist) {
    const auto refusal_with_last_route = [&](int32_t expert) {
        gguf::Tensor& table = tensor("blk.2.ffn_gate_tid2eid.weight");
        std::vector<int32_t> routes(table.bytes / sizeof(int32_t));
        routes.back() = expert;
        table = gguf::make_tensor(table.name, I32, table.dims, std::as_bytes(std::span(routes)));
        return refusal();
    };
    file = make_synthetic({.preset = "full", .layers = 3, .expert_count = 16});
    config = read_config(file);
    EXPECT_EQ(refusal_with_last_route(15), "");
    EXPECT_THAT(refusal_with_last_route(16), HasSubstr("routes token 129279 to expert 16, but its layer has 16"));
    EXPECT_THAT(refusal_with_last_route(-1), HasSubstr("to expert -1"));
}

}  // namespace
}  // namespace tandem::models::deepseek4
