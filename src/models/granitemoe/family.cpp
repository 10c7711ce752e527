#include "models/granitemoe/family.h"

#include <fmt/core.h>

#include "models/granitemoe/conversion.h"
#include "models/granitemoe/forward.h"
#include "models/granitemoe/synthetic.h"

namespace tandem::models::granitemoe {
namespace {

constexpr ShortName published_models[] = {
    {"granite", "hf:ibm-granite/granite-3.1-1b-a400m-instruct", 2'670'000'000, "synthetic:granite"},
    {"granite-3b", "hf:ibm-granite/granite-3.1-3b-a800m-instruct", 6'600'000'000, "synthetic:granite-3b"}};

class Granite final : public Architecture {
public:
    Granite(const gguf::Container& file, const Variant& variant)
        : config_(read_config(file)), tensors_(find_tensors(file, config_)) {
        config_.experts_used = variant.experts_used.value_or(config_.experts_used);
    }

    [[nodiscard]] const Dimensions& dimensions() const override { return config_; }
    [[nodiscard]] int layers() const override { return config_.layers; }

    [[nodiscard]] std::vector<Fact> describe() const override {
        return {{"layers", fmt::format("{} of width {}", config_.layers, config_.width)},
                {"attention", fmt::format("{} heads of width {}, which share {} KV heads", config_.heads,
                                          config_.head_width, config_.kv_heads)},
                {"experts", fmt::format("{} of {} for each token, of width {}", config_.experts_used, config_.experts,
                                        config_.expert_width)}};
    }

    [[nodiscard]] std::span<const WeightSpec> weights() const override { return tensors_.list; }
    [[nodiscard]] kv::StateSpec state(const ops::DeviceSpec& device) const override {
        return State(config_, device).spec;
    }

    [[nodiscard]] std::vector<experts::ExpertLayer> expert_layers() const override {
        std::vector<experts::ExpertLayer> all;
        for (const LayerTensors& layer : tensors_.layers)
            all.push_back({{layer.experts.gate.tensor, layer.experts.up.tensor, layer.experts.down.tensor}, no_clamp});
        return all;
    }

    void add_limits(ops::Limits& limits) const override {
        limits.gqa = {config_.heads, config_.kv_heads, config_.head_width};
    }

    [[nodiscard]] std::unique_ptr<Network> bind(const Binding& binding) const override {
        return std::make_unique<Forward>(config_, tensors_, binding);
    }

private:
    Config config_;
    Tensors tensors_;
};

}  // namespace

Family family() {
    return {.architecture = architecture_name,
            .title = "Granite MoE",
            .open = [](const gguf::Container& file, const Variant& variant) -> std::unique_ptr<Architecture> {
                return std::make_unique<Granite>(file, variant);
            },
            .synthetic_presets = synthetic_presets,
            .make_synthetic = make_synthetic_model,
            .make_recipe = make_recipe,
            .short_names = published_models};
}

}  // namespace tandem::models::granitemoe
