#include "tandem/text/checkpoint.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"
#include "base/format.h"

namespace tandem::text {
namespace {

// The list of compress ratios also covers the drafting layers: 43 + 1 in the preview, 43 + 3 in 0731.
constexpr size_t preview_compress_ratios = 44;

std::optional<Checkpoint> checkpoint_named_in(std::string label) {
    std::ranges::transform(label, label.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    for (const Checkpoint checkpoint : {Checkpoint::V0731, Checkpoint::Preview}) {
        if (label.find(checkpoint_name(checkpoint)) != std::string::npos) return checkpoint;
    }
    return std::nullopt;
}

}  // namespace

std::string_view checkpoint_name(Checkpoint checkpoint) { return checkpoint == Checkpoint::V0731 ? "0731" : "preview"; }

std::optional<Checkpoint> parse_checkpoint(std::string_view name) {
    if (name == "auto") return std::nullopt;
    for (const Checkpoint checkpoint : {Checkpoint::V0731, Checkpoint::Preview}) {
        if (name == checkpoint_name(checkpoint)) return checkpoint;
    }
    refuse("unknown checkpoint \"{}\": use auto, 0731 or preview", printable(name));
}

Checkpoint detect_checkpoint(const gguf::Metadata& metadata, const std::filesystem::path& file) {
    if (const auto named = checkpoint_named_in(file.filename().string())) return *named;
    for (const char* key : {"general.name", "general.version", "general.basename", "general.finetune"}) {
        if (const auto named = checkpoint_named_in(std::string(metadata.string(key).value_or("")))) return *named;
    }
    const auto ratios = metadata.integers("deepseek4.attention.compress_ratios");
    return ratios && ratios->size() == preview_compress_ratios ? Checkpoint::Preview : Checkpoint::V0731;
}

}  // namespace tandem::text
