#include "models/deepseek4/family.h"

#include <algorithm>

#include "base/error.h"
#include "models/deepseek4/codebooks.h"
#include "models/deepseek4/drafter_file.h"
#include "models/deepseek4/dspark.h"
#include "models/deepseek4/synthetic/drafter.h"
#include "models/deepseek4/synthetic/weights.h"
#include "tandem/text/checkpoint.h"

namespace tandem::models::deepseek4 {
namespace {

class DeepSeek4 final : public Architecture {
public:
    DeepSeek4(const gguf::Container& file, const Variant& variant) : file_(file), config_(read_config(file)) {
        const int routes = variant.experts_used.value_or(config_.experts_used);
        tensors_ = find_tensors(file, config_, routes);
        if (variant.drafter != nullptr) add_drafter(*variant.drafter, config_, tensors_);
        config_.experts_used = routes;
    }

    [[nodiscard]] const Dimensions& dimensions() const override { return config_; }
    [[nodiscard]] int layers() const override { return config_.target_layers(); }

    [[nodiscard]] std::vector<Fact> describe() const override {
        const auto with_ratio = [&](int ratio) {
            return std::ranges::count(config_.layers, ratio, &LayerConfig::ratio);
        };
        const int fewest = std::ranges::min(config_.layers, {}, &LayerConfig::experts).experts;
        const std::string from = fewest < config_.experts ? fmt::format("{} to ", fewest) : "";
        const std::filesystem::path path = file_.files.empty() ? "" : file_.files.front();
        const std::string_view checkpoint = text::checkpoint_name(text::detect_checkpoint(file_.metadata, path));
        const char* doubt = text::checkpoint_guess(file_.metadata, path) ? " (a guess: the file does not name it)" : "";
        return {{"checkpoint", fmt::format("{}{}", checkpoint, doubt)},
                {"layers",
                 fmt::format("{} of width {}: {} with a window only, {} at ratio 4, {} at ratio 128",
                             config_.layers.size(), config_.width, with_ratio(0), with_ratio(4), with_ratio(128))},
                {"attention", fmt::format("{} heads, a window of {}, an indexer of {} heads that keeps {} rows",
                                          config_.heads, config_.window, config_.index_heads, config_.index_top_k)},
                {"experts", fmt::format("{} of {}{} for each token, of width {}; {} layers route by hash",
                                        config_.experts_used, from, config_.experts, config_.expert_width,
                                        std::ranges::count(config_.layers, true, &LayerConfig::hash_routed))}};
    }

    [[nodiscard]] std::span<const WeightSpec> weights() const override { return tensors_.list; }
    [[nodiscard]] kv::StateSpec state(const ops::DeviceSpec& device) const override {
        return State(config_, device).spec;
    }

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
        limits.deepseek = {config_.heads, config_.window, config_.index_heads, config_.index_top_k};
    }

    [[nodiscard]] std::unique_ptr<Network> bind(const Binding& binding) const override {
        if (config_.drafter) return std::make_unique<ForwardWithDspark>(config_, tensors_, binding);
        return std::make_unique<Forward>(config_, tensors_, binding);
    }

    [[nodiscard]] SharedExpert shared_expert() const override {
        const MlpTensors& shared = tensors_.layers[layers() - 1].shared;
        return {config_.expert_width, shared.gate->bytes + shared.up->bytes + shared.down->bytes};
    }
    [[nodiscard]] std::optional<DrafterSizes> drafter() const override { return config_.drafter; }
    [[nodiscard]] std::optional<int> first_selecting_position() const override {
        return config_.first_selecting_position();
    }

private:
    const gguf::Container& file_;
    Config config_;
    Tensors tensors_;
};

// Only V4.1 has Engram tables, which give it away even under V4's architecture name.
void refuse_v41(const gguf::Container& file) {
    const std::string_view name = file.metadata.string("general.architecture").value_or("");
    const auto is_engram = [](const gguf::Tensor& tensor) { return tensor.name.find("engram") != std::string::npos; };
    if (name.starts_with("deepseek41") || (name == architecture_name && std::ranges::any_of(file.tensors, is_engram)))
        refuse("the model is DeepSeek V4.1, which has another forward pass; only DeepSeek V4 is supported");
}

}  // namespace

Family family() {
    return {
        .architecture = architecture_name,
        .title = "DeepSeek V4",
        .open = [](const gguf::Container& file, const Variant& variant) -> std::unique_ptr<Architecture> {
            return std::make_unique<DeepSeek4>(file, variant);
        },
        .synthetic_presets = synthetic_presets,
        .make_synthetic = make_synthetic_model,
        .make_synthetic_drafter =
            [](const gguf::Container& target) { return make_synthetic_drafter(target, drafter_dialects().front()); },
        .refuse_relatives = refuse_v41,
        .attach_codebooks = attach_codebooks};
}

}  // namespace tandem::models::deepseek4
