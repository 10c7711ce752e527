// The answers to the engine's questions that V4 and V4.1 give alike.
#pragma once

#include <fmt/core.h>

#include <algorithm>

#include "models/deepseek4/drafter_file.h"
#include "models/deepseek4/dspark.h"

namespace tandem::models::deepseek4 {

// Each type is V4's, or extends it.
template <class OwnConfig, class OwnTensors, class OwnForward>
class SharedArchitecture : public Architecture {
public:
    [[nodiscard]] const Dimensions& dimensions() const override { return config_; }
    [[nodiscard]] int layers() const override { return config_.target_layers(); }
    [[nodiscard]] std::span<const WeightSpec> weights() const override { return tensors_.list; }

    [[nodiscard]] std::vector<experts::ExpertLayer> expert_layers() const override {
        std::vector<experts::ExpertLayer> all;
        for (int i = 0; i < std::ssize(config_.layers); ++i) {
            const MlpTensors& experts = tensors_.layers[i].experts;
            all.push_back(
                {{experts.gate.tensor, experts.up.tensor, experts.down.tensor}, config_.layers[i].expert_clamp});
        }
        return all;
    }

    void add_limits(ops::Limits& limits) const override {
        limits.deepseek = {config_.heads,       config_.window,      config_.index_heads,
                           config_.index_top_k, config_.index_ratio, config_.version};
    }

    [[nodiscard]] std::unique_ptr<Network> bind(const Binding& binding) const override {
        auto forward = std::make_unique<OwnForward>(config_, tensors_, binding);
        Dspark::attach_to(*forward, config_, tensors_, binding);
        return forward;
    }

    [[nodiscard]] SharedExpert shared_expert() const override {
        const MlpTensors& shared = tensors_.layers[layers() - 1].shared;
        return {config_.expert_width, shared.gate->bytes + shared.up->bytes + shared.down->bytes};
    }
    [[nodiscard]] std::optional<DrafterSizes> drafter() const override { return config_.drafter; }
    [[nodiscard]] std::optional<int> first_selecting_position() const override {
        return config_.first_selecting_position();
    }

protected:
    // It follows the search for the target's tensors.
    void apply(const Variant& variant) {
        if (variant.drafter != nullptr) add_drafter(*variant.drafter, config_, tensors_);
        config_.experts_used = variant.experts_used.value_or(config_.experts_used);
        if (config_.drafter)
            config_.drafter->experts_used = std::min(config_.drafter->experts_used, config_.experts_used);
    }

    [[nodiscard]] auto layers_with_ratio(int ratio) const {
        return std::ranges::count(config_.layers, ratio, &LayerConfig::ratio);
    }
    [[nodiscard]] Fact describe_attention() const {
        return {"attention", fmt::format("{} heads, a window of {}, an indexer of {} heads that keeps {} rows",
                                         config_.heads, config_.window, config_.index_heads, config_.index_top_k)};
    }
    [[nodiscard]] std::string describe_experts() const {
        const int fewest = std::ranges::min(config_.layers, {}, &LayerConfig::experts).experts;
        const std::string from = fewest < config_.experts ? fmt::format("{} to ", fewest) : "";
        return fmt::format("{} of {}{} for each token, of width {}", config_.experts_used, from, config_.experts,
                           config_.expert_width);
    }

    OwnConfig config_;
    OwnTensors tensors_;
};

}  // namespace tandem::models::deepseek4
