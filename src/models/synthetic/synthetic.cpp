#include "models/synthetic/synthetic.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/program.h"
#include "models/registry.h"

namespace tandem::models {
namespace {

constexpr std::string_view synthetic_prefix = "synthetic:";

}  // namespace

gguf::Container make_synthetic(const SyntheticOptions& options) {
    std::vector<std::string_view> presets;
    for (const Family& family : families()) {
        presets.insert(presets.end(), family.synthetic_presets.begin(), family.synthetic_presets.end());
        if (std::ranges::count(family.synthetic_presets, options.preset) > 0) return family.make_synthetic(options);
    }
    refuse("there is no synthetic model '{}'; choose {} or {}", printable(options.preset),
           fmt::join(presets.begin(), presets.end() - 1, ", "), presets.back());
}

bool is_synthetic(std::string_view name) { return name.starts_with(synthetic_prefix); }

gguf::Container open_model(std::string_view name) {
    if (name == "mini") return gguf::open(installed_model("mini.gguf"));
    if (!is_synthetic(name)) return gguf::open(name);
    name.remove_prefix(synthetic_prefix.size());
    const size_t colon = name.find(':');
    return make_synthetic({.preset = std::string(name.substr(0, colon)),
                           .types = std::string(colon != std::string_view::npos ? name.substr(colon + 1) : "")});
}

}  // namespace tandem::models
