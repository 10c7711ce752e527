// The three tables of the mixed types' codebooks.
#include <array>

#include "fuzz/targets.h"
#include "models/deepseek4/codebooks.h"
#include "models/deepseek4/family.h"

namespace tandem::fuzz {
namespace {

constexpr std::array table_keys{"deepseek4.p4mix.sidecar", "deepseek4.gumix.sidecar", "deepseek4.dmix.sidecar"};

// Returns a model that needs only that table.
gguf::Container needing(size_t table) {
    using enum gguf::TensorType;
    const std::array<std::vector<gguf::Tensor>, 3> tensors{{
        {{"blk.0.ffn_down_exps.weight", ROCMFP3_MIX, {256, 16, 2}, 0, nullptr, {}},
         {"blk.1.ffn_down_exps.weight", ROCMFP3_MIX, {256, 16, 2}, 0, nullptr, {}}},
        {{"blk.0.ffn_gate_exps.weight", ROCMFP2_MIX, {256, 16, 3}, 0, nullptr, {}},
         {"blk.2.ffn_down_exps.weight", ROCMFP2_MIX, {256, 16, 3}, 0, nullptr, {}}},
        {{"blk.0.attn_q_a.weight", ROCMFP2_MIX, {256, 16}, 0, nullptr, {}},
         {"blk.0.attn_kv.weight", ROCMFP3_MIX, {256, 16}, 0, nullptr, {}}},
    }};
    return {{}, tensors.at(table), nullptr};
}

size_t matrices_in(const gguf::Tensor& tensor) { return tensor.dims.size() > 2 ? tensor.dims[2] : 1; }

// The first byte chooses the table.
bool run_codebooks(std::string_view input) {
    if (input.empty()) return false;
    const size_t table = uint8_t(input[0]) % table_keys.size();
    gguf::Container model = needing(table);
    model.metadata.set(table_keys.at(table), std::vector<uint8_t>(input.begin() + 1, input.end()));
    if (!accepts([&] { models::deepseek4::family().add_codebooks(model); })) return false;
    for (const gguf::Tensor& tensor : model.tensors)
        require(tensor.codebooks.size() == matrices_in(tensor), "each matrix has its codebooks");
    return true;
}

std::vector<std::string> codebook_seeds() {
    std::vector<std::string> seeds;
    for (size_t table = 0; table < table_keys.size(); ++table) {
        gguf::Container model = needing(table);
        for (gguf::Tensor& tensor : model.tensors)
            tensor.codebooks.assign(matrices_in(tensor), {true, {{0x3f80}, {0xbf80}}});
        models::deepseek4::embed_codebooks(model);
        seeds.push_back(char(table) + model.metadata.find(table_keys.at(table))->encoded);
    }
    return seeds;
}

}  // namespace

const Target codebook_tables{"codebooks", run_codebooks, codebook_seeds};

}  // namespace tandem::fuzz
