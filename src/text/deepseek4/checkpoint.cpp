#include "tandem/text/checkpoint.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/links.h"

namespace tandem::text {
namespace {

constexpr int64_t release_layers = 43;
// The list of compress ratios also covers the drafting layers. ds4 writes the preview's length for both releases, so
// only that of 0731 is proof.
constexpr size_t preview_compress_ratios = release_layers + 1, v0731_compress_ratios = release_layers + 3;
// Linux follows no longer chain either.

std::optional<Checkpoint> checkpoint_named_in(std::string label) {
    std::ranges::transform(label, label.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    for (const Checkpoint checkpoint : {Checkpoint::V0731, Checkpoint::Preview}) {
        if (label.find(checkpoint_name(checkpoint)) != std::string::npos) return checkpoint;
    }
    return std::nullopt;
}

// The hub's cache names its files and folders by hashes, whose digits may spell 0731 by chance.
std::optional<Checkpoint> checkpoint_in_file_name(const std::string& name) {
    const bool is_hash = name.size() >= 40 && name.find_first_not_of("0123456789abcdef") == std::string::npos;
    return is_hash ? std::nullopt : checkpoint_named_in(name);
}

std::optional<Checkpoint> checkpoint_along_links(const std::filesystem::path& file) {
    for (const std::filesystem::path& name : names_along_links(file))
        if (const auto named = checkpoint_in_file_name(name.filename().string())) return named;
    return std::nullopt;
}

size_t compress_ratios(const gguf::Metadata& metadata) {
    const auto ratios = metadata.integers("deepseek4.attention.compress_ratios");
    return ratios ? ratios->size() : 0;
}

std::optional<Checkpoint> known_checkpoint(const gguf::Metadata& metadata, const std::filesystem::path& file) {
    if (const auto named = checkpoint_along_links(file)) return named;
    for (const char* key : {"general.name", "general.version", "general.basename", "general.finetune"}) {
        if (const auto named = checkpoint_named_in(std::string(metadata.string(key).value_or("")))) return named;
    }
    if (compress_ratios(metadata) == v0731_compress_ratios) return Checkpoint::V0731;
    // This comes last, because one release can be quantised with the other's importance matrix.
    const std::filesystem::path imatrix = metadata.string("quantize.imatrix.file").value_or("");
    std::optional<Checkpoint> innermost;
    for (const std::filesystem::path& part : imatrix) {
        if (const auto named = checkpoint_in_file_name(part.string())) innermost = named;
    }
    return innermost;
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
    if (const auto known = known_checkpoint(metadata, file)) return *known;
    return compress_ratios(metadata) == preview_compress_ratios ? Checkpoint::Preview : Checkpoint::V0731;
}

std::optional<std::string> checkpoint_guess(const gguf::Metadata& metadata, const std::filesystem::path& file) {
    // Another model, a smaller one and one made in memory are neither release, so there is nothing to get wrong.
    const bool is_release = metadata.string("general.architecture") == "deepseek4" && is_present(file) &&
                            metadata.integer("deepseek4.block_count").value_or(release_layers) >= release_layers;
    if (!is_release || known_checkpoint(metadata, file)) return std::nullopt;
    const Checkpoint guess = detect_checkpoint(metadata, file);
    const Checkpoint other = guess == Checkpoint::V0731 ? Checkpoint::Preview : Checkpoint::V0731;
    return fmt::format("the file does not name its checkpoint, so {} is a guess; --checkpoint {} chooses the other",
                       checkpoint_name(guess), checkpoint_name(other));
}

}  // namespace tandem::text
