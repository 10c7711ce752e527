#include "models/deepseek41/family.h"

#include <fmt/ranges.h>

#include <set>

#include "base/format.h"
#include "models/deepseek4/shared_architecture.h"
#include "models/deepseek4/synthetic/drafter.h"
#include "models/deepseek41/forward.h"
#include "models/deepseek41/synthetic.h"

namespace tandem::models::deepseek41 {
namespace {

class DeepSeek41 final : public deepseek4::SharedArchitecture<Config, Tensors, Forward> {
public:
    DeepSeek41(const gguf::Container& file, const Variant& variant) {
        config_ = read_config(file);
        tensors_ = find_tensors(file, config_);
        apply(variant);
    }

    [[nodiscard]] std::vector<Fact> describe() const override {
        return {{"dialect", config_.dialect == Dialect::Ds4 ? "ds4" : "llama.cpp"},
                {"layers", fmt::format("{} of width {}: {} with a window only, {} at ratio 2, {} at ratio 1",
                                       config_.layers.size(), config_.width, layers_with_ratio(0), layers_with_ratio(2),
                                       layers_with_ratio(1))},
                describe_attention(),
                {"sources", fmt::format("rows from layers {}; selections from {}", fmt::join(config_.row_sources, ", "),
                                        fmt::join(config_.index_sources, ", "))},
                {"experts", describe_experts()},
                {"engram", describe_engram()}};
    }

    [[nodiscard]] kv::StateSpec state(const ops::DeviceSpec& device) const override {
        return lay_out_state(config_, device).spec;
    }
    [[nodiscard]] std::optional<HalfDepth> half_depth() const override { return config_.half_depth(); }

private:
    [[nodiscard]] std::string describe_engram() const {
        if (config_.engram.layers.empty()) return "none";
        const std::set<const gguf::Tensor*> tables(tensors_.tables.begin(), tensors_.tables.end());
        uint64_t bytes = 0;
        for (const gguf::Tensor* table : tables) bytes += table->bytes;
        return fmt::format("before layers {}; a token reads {} rows of {} of {}, which stay on disk",
                           fmt::join(config_.engram.layers, ", "), config_.engram.primes.size(), format_bytes(bytes),
                           gguf::size_of(tensors_.tables.front()->type).name);
    }
};

constexpr ShortName published_v41[] = {
    {"v41-iq1", "hf:unsloth/DeepSeek-V4.1-Flash-1017-GGUF:UD-IQ1_S", 233'000'000'000, "synthetic:v41-full:ud-iq1-s"},
    {"v41-q2", "hf:nazeshinjite/DeepSeek-V4.1-Flash-1017-ds4-GGUF:Q2", 366'000'000'000, "synthetic:v41-full"}};

}  // namespace

Family family() {
    return {.architecture = architecture_name,
            .title = "DeepSeek V4.1",
            .open = [](const gguf::Container& file, const Variant& variant) -> std::unique_ptr<Architecture> {
                return std::make_unique<DeepSeek41>(file, variant);
            },
            .synthetic_presets = synthetic_presets,
            .make_synthetic = make_synthetic_model,
            .make_synthetic_drafter =
                [](const gguf::Container& target) {
                    return deepseek4::make_synthetic_drafter(target, read_config(target),
                                                             deepseek4::mainline_drafter_dialect());
                },
            .short_names = published_v41,
            .published_drafter = "hf:unsloth/DeepSeek-V4.1-Flash-1017-GGUF:Q8_0"};
}

}  // namespace tandem::models::deepseek41
