#include "cli/distributions.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"

namespace tandem::cli {
namespace {

constexpr int levels_per_nat = 2048, last_level = UINT16_MAX;

// Only the best token, the first on a tie, gets level 0.
void to_levels(std::span<const float> logits, std::vector<uint16_t>& levels) {
    const auto best = std::ranges::max_element(logits);
    std::ranges::transform(logits, levels.begin(), [largest = *best](float logit) {
        const float level = (largest - logit) * levels_per_nat + 0.5F;
        return uint16_t(level < last_level ? std::max(level, 1.0F) : last_level);
    });
    levels[best - logits.begin()] = 0;
}

std::FILE* open_temporary(uint64_t bytes) {
    const std::filesystem::path folder = std::filesystem::temp_directory_path();
    if (const uint64_t free = std::filesystem::space(folder).available; bytes > free)
        refuse("the comparison needs {} in {}, which has {}; lower --max-tokens, or set TMPDIR", format_bytes(bytes),
               display_name(folder), format_bytes(free));
    std::string name = folder / "tandem-logits-XXXXXX";
    const int descriptor = mkstemp(name.data());
    if (descriptor < 0) refuse("cannot write to {}: {}", display_name(folder), std::generic_category().message(errno));
    unlink(name.c_str());
    return fdopen(descriptor, "w+b");
}

}  // namespace

Distributions::Distributions(int vocabulary, uint64_t positions)
    : file_(open_temporary(positions * vocabulary * sizeof(uint16_t)), std::fclose),
      kept_(vocabulary),
      given_(vocabulary) {
    for (int level = 0; level <= last_level; ++level) weights_.push_back(std::exp(-double(level) / levels_per_nat));
}

void Distributions::append(std::span<const float> logits) {
    to_levels(logits, kept_);
    if (std::fwrite(kept_.data(), sizeof kept_[0], kept_.size(), file_.get()) != kept_.size())
        fail("cannot keep the baseline's logits: {}", std::generic_category().message(errno));
}

Distributions::Difference Distributions::compare_next(std::span<const float> logits) {
    if (!std::exchange(reading_, true)) std::rewind(file_.get());
    if (std::fread(kept_.data(), sizeof kept_[0], kept_.size(), file_.get()) != kept_.size())
        fail("cannot read the baseline's logits back");
    to_levels(logits, given_);
    double kept_total = 0, given_total = 0, gap = 0;
    bool same_best = false;
    for (size_t token = 0; token < kept_.size(); ++token) {
        kept_total += weights_[kept_[token]];
        given_total += weights_[given_[token]];
        gap += weights_[kept_[token]] * (int(given_[token]) - int(kept_[token]));
        same_best |= kept_[token] == 0 && given_[token] == 0;
    }
    return {std::max(gap / levels_per_nat / kept_total + std::log(given_total / kept_total), 0.0), same_best};
}

}  // namespace tandem::cli
