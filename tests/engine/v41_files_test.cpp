// One V4.1 model gives the same logits in either dialect, with each type of Engram table, and with that in its own
// part.
#include <gmock/gmock.h>

#include <numeric>

#include "engine/harness.h"
#include "formats/gguf/writer.h"
#include "formats/quant/half.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using gguf::TensorType;

constexpr const char* joined_table = "per_layer_token_embd.weight";

class V41Files : public DeviceTest {
protected:
    V41Files() {
        rows = take(model, joined_table).dims[1];
        std::vector<uint8_t> mxfp8;
        std::vector<uint16_t> bfloats;
        const Tokens random = random_tokens(int(rows * 264), 9, 256);
        for (size_t row = 0; row < rows; ++row) {
            for (size_t at = 0; at < 264; ++at)
                ds4_rows.push_back(
                    uint8_t(at < 256 ? random[row * 264 + at] & 0xf7 : 120 + random[row * 264 + at] % 3));
            for (size_t column = 0; column < 256; ++column) {
                const uint8_t exponent = ds4_rows[row * 264 + 256 + column / 32], code = ds4_rows[row * 264 + column];
                if (column % 32 == 0) mxfp8.push_back(exponent);
                mxfp8.push_back(code);
                const int field = code >> 3 & 15;
                const float magnitude =
                    std::ldexp(float(code % 8 + (field > 0 ? 8 : 0)), std::max(field, 1) - 10 + exponent - 127);
                bfloats.push_back(uint16_t(bits_of(code < 128 ? magnitude : -magnitude) >> 16));
            }
        }
        mxfp8_table = gguf::make_tensor(joined_table, TensorType::MXFP8, {256, rows}, std::as_bytes(std::span(mxfp8)));
        model.tensors.push_back(
            gguf::make_tensor(joined_table, TensorType::BF16, {256, rows}, std::as_bytes(std::span(bfloats))));
    }

    static gguf::Tensor take(gguf::Container& from, const std::string& name) {
        gguf::Tensor tensor = *from.find(name);
        std::erase_if(from.tensors, [&](const gguf::Tensor& each) { return each.name == name; });
        return tensor;
    }

    // The keys, the tensors and the token types of ds4's converter.
    [[nodiscard]] gguf::Container in_ds4_dialect() const {
        gguf::Container ds4{.metadata = {}, .tensors = model.tensors, .storage = {}};
        for (const auto& [key, value] : model.metadata.entries())
            if (!key.starts_with("deepseek41.")) ds4.metadata.set(key, value);
        std::vector<int32_t> types(384, 1);
        std::fill_n(types.begin(), 3, 3);
        ds4.metadata.set("tokenizer.ggml.token_type", types);
        ds4.metadata.set("general.alignment", 16384U);
        const auto set = [&](const std::string& key, const auto& value) {
            ds4.metadata.set("deepseek41." + key, value);
        };
        for (const auto& [key, value] :
             std::initializer_list<std::pair<const char*, uint32_t>>{{"vocab_size", 384},
                                                                     {"hidden_size", 512},
                                                                     {"moe_intermediate_size", 256},
                                                                     {"num_hidden_layers", 6},
                                                                     {"num_attention_heads", 8},
                                                                     {"num_key_value_heads", 1},
                                                                     {"head_dim", 512},
                                                                     {"qk_rope_head_dim", 64},
                                                                     {"q_lora_rank", 256},
                                                                     {"o_lora_rank", 128},
                                                                     {"o_groups", 2},
                                                                     {"n_routed_experts", 8},
                                                                     {"n_shared_experts", 1},
                                                                     {"num_experts_per_tok", 6},
                                                                     {"max_position_embeddings", 1048576},
                                                                     {"sliding_window", 32},
                                                                     {"index_n_heads", 16},
                                                                     {"index_head_dim", 128},
                                                                     {"index_topk", 8},
                                                                     {"candidate_source_layer_id", 3},
                                                                     {"candidate_topk_blocks", 10},
                                                                     {"candidate_block_size", 8},
                                                                     {"hc_mult", 4},
                                                                     {"hc_sinkhorn_iters", 20},
                                                                     {"rope_theta", 10000},
                                                                     {"compress_rope_theta", 160000}})
            set(key, value);
        for (const auto& [key, value] : std::initializer_list<std::pair<const char*, float>>{
                 {"rms_norm_eps", 1e-20F},
                 {"hc_eps", 1e-6F},
                 {"swiglu_limit", 10},
                 {"routed_scaling_factor", 1.5F},
                 {"rope_scaling.factor", 16},
                 {"rope_scaling.beta_fast", 32},
                 {"rope_scaling.beta_slow", 1},
                 {"rope_scaling.original_max_position_embeddings", 256}})
            set(key, value);
        set("norm_topk_prob", true);
        set("compress_ratios", std::vector<uint32_t>{0, 0, 2, 1, 1, 1});
        set("kv_source_layer_ids", std::vector<uint32_t>{2, 3});
        set("index_source_layer_ids", std::vector<uint32_t>{2, 3, 5});
        set("engram.layer_ids", std::vector<uint32_t>{1, 2});
        for (const auto& [key, from] : {std::pair("engram.token_map", "engram.token_map"),
                                        {"engram.primes", "ple.head_vocab_sizes"},
                                        {"engram.multipliers", "ple.layer_multipliers"}})
            set(key, *model.metadata.find(std::string("deepseek41.") + from));
        set("engram.pad_id", uint32_t(integers("engram.token_map").at(2)));

        take(ds4, joined_table);
        const auto second = size_t(integers("ple.head_offsets").at(24));
        for (const auto& [block, first, count] :
             {std::tuple<std::string, size_t, size_t>("blk.1.", 0, second), {"blk.2.", second, rows - second}}) {
            ds4.tensors.push_back(
                gguf::make_tensor(block + "engram_embd.weight", TensorType::I8, {264, count},
                                  std::as_bytes(std::span(ds4_rows).subspan(first * 264, count * 264))));
            // The gate is the product of these two. Powers of two leave that exact.
            const gguf::Tensor gate = take(ds4, block + "engram_gate.weight");
            std::vector<float> q(gate.bytes / sizeof(float)), k(q.size());
            gate.read(0, std::as_writable_bytes(std::span(q)));
            for (size_t i = 0; i < q.size(); ++i) q[i] /= k[i] = float(1 << i % 3);
            ds4.tensors.push_back(
                gguf::make_tensor(block + "engram_q_norm.weight", gate.type, gate.dims, std::as_bytes(std::span(q))));
            ds4.tensors.push_back(
                gguf::make_tensor(block + "engram_k_norm.weight", gate.type, gate.dims, std::as_bytes(std::span(k))));
        }
        return ds4;
    }

    [[nodiscard]] std::vector<int64_t> integers(const std::string& key) const {
        return model.metadata.integers("deepseek41." + key).value_or(std::vector<int64_t>());
    }

    [[nodiscard]] engine::ModelFile written(const gguf::Container& container, const std::string& name) const {
        gguf::write(container, folder / name);
        return engine::ModelFile((folder / name).string());
    }

    static std::vector<float> logits_of(const engine::ModelFile& file) {
        std::vector<float> logits;
        engine::Engine engine(file, {.device = device(), .chunk = 40, .max_context = 128});
        engine.load();
        engine::Session session = engine.open_session();
        session.prefill(random_tokens(100), {.on_logits = collect_into(logits)});
        session.decode(random_tokens(3, 2), {}, collect_into(logits));
        return logits;
    }

    TemporaryFolder folder;
    gguf::Container model = models::make_synthetic({.preset = "v41-tiny", .layers = 6, .expert_count = 8});
    uint64_t rows;
    std::vector<uint8_t> ds4_rows;
    gguf::Tensor mxfp8_table;
};

TEST_P(V41Files, BothDialectsAndEveryLayoutOfFp8GiveTheSameLogits) {
    const engine::ModelFile in_memory(model), ds4 = written(in_ds4_dialect(), "ds4.gguf");
    const std::vector<float> want = logits_of(in_memory);
    EXPECT_EQ(logits_of(ds4), want);
    const std::string text = "<｜System｜>a<｜User｜>b<think>";
    EXPECT_EQ(ds4.make_tokenizer().encode(text, text::AddedTokens::Recognised),
              in_memory.make_tokenizer().encode(text, text::AddedTokens::Recognised));
    model.tensors.back() = mxfp8_table;
    EXPECT_EQ(logits_of(written(model, "mxfp8.gguf")), want);
    EXPECT_NE(
        logits_of(engine::ModelFile(models::make_synthetic({.preset = "v41-tiny", .layers = 6, .expert_count = 8}))),
        want)
        << "the table must matter";
}

TEST_P(V41Files, TheTableMayLieInAPartWithANameOfItsOwn) {
    const std::vector<float> want = logits_of(engine::ModelFile(model));
    gguf::Container table{.metadata = {}, .tensors = {take(model, joined_table)}, .storage = {}};
    for (const auto& [part, index] : {std::pair(&model, 0), {&table, 1}}) {
        part->metadata.set("split.no", uint16_t(index));
        part->metadata.set("split.count", uint16_t{2});
    }
    const std::string first = folder / "m-00001-of-00002.gguf";
    gguf::write(model, first);
    EXPECT_THAT(refusal([&] { return engine::ModelFile(first); }),
                testing::HasSubstr("m-00002-of-00002.gguf is missing"));
    gguf::write(table, folder / "DeepSeek-V4.1-Flash-Engram-BF16.gguf");
    EXPECT_EQ(logits_of(engine::ModelFile(first)), want);
}

TEST_P(V41Files, ATableThatIsCutShortIsAnErrorThatNamesItsFile) {
    engine::Engine engine(written(model, "model.gguf"), {.device = device(), .max_context = 64});
    engine.load();
    std::filesystem::resize_file(folder / "model.gguf",
                                 std::filesystem::file_size(folder / "model.gguf") - model.tensors.back().bytes);
    EXPECT_THAT([&] { engine.open_session().prefill(random_tokens(5)); },
                testing::ThrowsMessage<std::exception>(testing::HasSubstr("model.gguf")));
}

ON_EACH_DEVICE(V41Files);

}  // namespace
}  // namespace tandem::test
