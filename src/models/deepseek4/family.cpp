#include "models/deepseek4/family.h"

#include <algorithm>

#include "base/error.h"
#include "models/deepseek4/codebooks.h"
#include "models/deepseek4/forward.h"
#include "models/deepseek4/shared_architecture.h"
#include "models/deepseek4/synthetic/drafter.h"
#include "models/deepseek4/synthetic/weights.h"
#include "tandem/text/checkpoint.h"

namespace tandem::models::deepseek4 {
namespace {

class DeepSeek4 final : public SharedArchitecture<Config, Tensors, Forward> {
public:
    DeepSeek4(const gguf::Container& file, const Variant& variant) : file_(file) {
        config_ = read_config(file);
        tensors_ = find_tensors(file, config_, variant.experts_used);
        apply(variant);
    }

    [[nodiscard]] std::vector<Fact> describe() const override {
        const std::filesystem::path path = file_.files.empty() ? "" : file_.files.front();
        const std::string_view checkpoint = text::checkpoint_name(text::detect_checkpoint(file_.metadata, path));
        const char* doubt = text::checkpoint_guess(file_.metadata, path) ? " (a guess: the file does not name it)" : "";
        return {{"checkpoint", fmt::format("{}{}", checkpoint, doubt)},
                {"layers", fmt::format("{} of width {}: {} with a window only, {} at ratio 4, {} at ratio 128",
                                       config_.layers.size(), config_.width, layers_with_ratio(0), layers_with_ratio(4),
                                       layers_with_ratio(128))},
                describe_attention(),
                {"experts", fmt::format("{}; {} layers route by hash", describe_experts(),
                                        std::ranges::count(config_.layers, true, &LayerConfig::hash_routed))}};
    }

    [[nodiscard]] kv::StateSpec state(const ops::DeviceSpec& device) const override {
        return lay_out_state(config_, device).spec;
    }

private:
    const gguf::Container& file_;
};

constexpr ShortName published_v4[] = {
    {"v4-q2", "hf:antirez/deepseek-v4-gguf:IQ2XXS-w2Q2K-AProjQ8-SExpQ8-OutQ8-chat-v2-imatrix-0731", 86'720'000'000,
     "synthetic:full"},
    {"v4-iq3", "hf:unsloth/DeepSeek-V4-Flash-0731-GGUF:UD-IQ3_XXS", 104'200'000'000, "synthetic:full:ud-iq3-xxs"}};

// Only V4.1 has Engram tables, which give it away even under V4's architecture name.
void refuse_v41(const gguf::Container& file) {
    const auto is_engram = [](const gguf::Tensor& tensor) { return tensor.name.find("engram") != std::string::npos; };
    if (file.metadata.string("general.architecture") == architecture_name &&
        std::ranges::any_of(file.tensors, is_engram))
        refuse(
            "the model is DeepSeek V4.1 under V4's architecture name; only the dialects of mainline llama.cpp and ds4 "
            "are supported");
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
        .attach_codebooks = attach_codebooks,
        .short_names = published_v4,
        .published_drafter = "hf:bleysg/DeepSeek-V4-Flash-DSpark-drafter-GGUF:Q2K-Q8-0731"};
}

}  // namespace tandem::models::deepseek4
