#include "models/deepseek41/tensors.h"

#include "base/error.h"
#include "models/deepseek41/engram_table.h"

namespace tandem::models::deepseek41 {
namespace {

void find_row_source(const Finder& find, const Config& config, int layer, Tensors& tensors) {
    deepseek4::CompressorTensors& compressor = tensors.layers[layer].compressor;
    compressor.kv = find.matrix("attn_compressor_kv.weight", {config.width, head_width});
    if (config.layers[layer].ratio == 2)
        compressor.gate = find.matrix("attn_compressor_gate.weight", {config.width, head_width});
    compressor.norm = find.vector("attn_compressor_norm.weight", head_width);
    tensors.extras[layer].index_key = find.matrix("indexer.attn_k.weight", {head_width, index_width});
    tensors.extras[layer].index_key_norm = find.vector("indexer.k_norm.weight", index_width);
}

void find_index_source(const Finder& find, const Config& config, int layer, deepseek4::LayerTensors& tensors) {
    const Finder for_selection = find.read_from(config.layers[layer].ratio * (config.index_top_k + 1) - 1);
    tensors.index_q_b =
        for_selection.matrix("indexer.attn_q_b.weight", {config.query_rank, config.index_heads * index_width});
    tensors.index_proj = for_selection.matrix("indexer.proj.weight", {config.width, config.index_heads});
}

void find_engram(const Finder& find, const Config& config, ExtraTensors& tensors) {
    tensors.engram_kv = find.matrix("engram_kv.weight",
                                    {config.engram.columns() * engram_row_width, (stream_count + 1) * config.width});
    tensors.engram_gate =
        config.dialect == Dialect::Ds4
            ? find.product("engram_q_norm.weight", "engram_k_norm.weight", {config.width, stream_count})
            : find.float_matrix("engram_gate.weight", {config.width, stream_count});
}

const gguf::Tensor& find_table(const gguf::Container& file, const Config& config, int index) {
    const EngramHash& hash = config.engram;
    const std::string name = config.dialect == Dialect::Ds4
                                 ? fmt::format("blk.{}.engram_embd.weight", hash.layers[index])
                                 : "per_layer_token_embd.weight";
    const gguf::Tensor* table = file.find(name);
    if (table == nullptr)
        refuse("the model lacks its Engram table, the tensor {}; download the part that holds it too", name);
    check_engram_table(*table);
    for (int column = index * hash.columns(); column < (index + 1) * hash.columns(); ++column)
        if (hash.offsets[column] + hash.primes[column] > table->dims[1])
            refuse("Engram's column {} has the offset {} and the prime {}, but the tensor {} has only {} rows", column,
                   hash.offsets[column], hash.primes[column], name, table->dims[1]);
    return *table;
}

}  // namespace

Tensors find_tensors(const gguf::Container& file, const Config& config) {
    Tensors tensors;
    static_cast<deepseek4::Tensors&>(tensors) = deepseek4::find_tensors(file, config);
    tensors.extras.resize(config.layers.size());
    const Finder find(file, tensors.list);
    for (int layer = 0; layer < std::ssize(config.layers); ++layer) {
        const Finder in_layer = find.in_layer(layer, fmt::format("blk.{}.", layer));
        if (config.makes_rows(layer)) find_row_source(in_layer, config, layer, tensors);
        if (config.selects(layer)) find_index_source(in_layer, config, layer, tensors.layers[layer]);
        if (std::ranges::binary_search(config.engram.layers, layer))
            find_engram(in_layer, config, tensors.extras[layer]);
    }
    for (int index = 0; index < std::ssize(config.engram.layers); ++index)
        tensors.tables.push_back(&find_table(file, config, index));
    return tensors;
}

}  // namespace tandem::models::deepseek41
