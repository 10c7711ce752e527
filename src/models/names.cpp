#include "models/names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "formats/conversion/cache.h"
#include "formats/gguf/file_names.h"
#include "formats/safetensors/checkpoint.h"
#include "models/registry.h"

namespace tandem::models {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
    std::error_code unknown;
    return fs::is_directory(path, unknown);
}

bool holds_checkpoint(const fs::path& folder) { return is_present(folder / safetensors::config_file); }

// Returns the folder's absolute path, with links resolved.
fs::path local_checkpoint(std::string_view folder) {
    if (!holds_checkpoint(folder))
        refuse("{} is a directory without {}: name a GGUF file, or the folder of a safetensors checkpoint",
               display_name(folder), safetensors::config_file);
    return fs::canonical(folder);
}

std::string title_of(const hub::Address& address) { return fs::path(address.repository).filename(); }

conversion::Cache cache_of(const hub::Address& address) {
    return {title_of(address), fmt::format("hf:{}@{}", address.repository, address.revision)};
}

fs::path download_checkpoint(const hub::Settings& settings, const hub::Address& address, const Reporter& reporter) {
    const auto check = [](const fs::path& folder) { const conversion::Conversion checked(folder, recipe_for); };
    return hub::pull_checkpoint(settings, address, check, reporter);
}

fs::path resolve_address(const hub::Address& address, const Reporter& reporter) {
    gguf::refuse_raw_piece(address.file);
    std::optional<fs::path> path = hub::find_cached(hub::settings_from_environment(), address);
    if (address.is_checkpoint()) {
        const conversion::Cache cache = cache_of(address);
        path = path ? cache.converted(*path, recipe_for, reporter) : cache.latest();
    }
    return path ? *path : pull_model(address, reporter);
}

}  // namespace

conversion::Recipe recipe_for(const JsonField& config) {
    const std::string& model_type = config["model_type"].string();
    std::vector<std::string_view> converted, loaded;
    for (const Family& family : families()) {
        loaded.push_back(family.architecture);
        if (family.make_recipe == nullptr) continue;
        if (family.architecture == model_type) return family.make_recipe(config);
        converted.push_back(family.architecture);
    }
    refuse("the architecture '{}' is not supported; Tandem converts checkpoints of {}, and loads GGUFs of {}",
           printable(model_type), fmt::join(converted, ", "), fmt::join(loaded, ", "));
}

std::vector<std::string_view> short_names() {
    std::vector<std::string_view> names;
    for (const Family& family : families())
        for (const ShortName& known : family.short_names) names.push_back(known.name);
    return names;
}

std::optional<hub::Address> hub_address(std::string_view name) {
    // A model in the current folder keeps its name, even if that is a short name too.
    const bool is_local = is_folder(name) ? holds_checkpoint(name) : is_present(name);
    for (const Family& family : families())
        for (const ShortName& known : family.short_names)
            if (known.name == name && !is_local) return hub::parse_address(known.source);
    return hub::parse_address(name);
}

std::string resolve_name(std::string_view name, const Reporter& reporter) {
    if (const std::optional<hub::Address> address = hub_address(name)) return resolve_address(*address, reporter);
    if (name == "mini" || !is_folder(name)) return std::string(name);
    const fs::path folder = local_checkpoint(name);
    return conversion::Cache(folder.filename(), folder.string()).converted(folder, recipe_for, reporter);
}

std::string resolve_drafter(std::string name, const std::string& model, const Reporter& reporter) {
    if (name == "auto") {
        if (model == "mini") return model;
        name = family_of(open_model(model)).published_drafter;
        if (model.starts_with("synthetic:") && name != "ngram") return "synthetic";
    }
    std::optional<hub::Address> address = hub::parse_address(name);
    if (!address) return name;
    address->is_drafter = true;
    return resolve_address(*address, reporter);
}

bool is_downloaded(const hub::Address& address) {
    return hub::find_cached(hub::settings_from_environment(), address) ||
           (address.is_checkpoint() && cache_of(address).latest());
}

fs::path pull_model(const hub::Address& address, const Reporter& reporter) {
    const hub::Settings settings = hub::settings_from_environment();
    if (!address.is_checkpoint()) return hub::pull_file(settings, address, reporter);
    const conversion::Cache cache = cache_of(address);
    return cache.converted(download_checkpoint(settings, address, reporter), recipe_for, reporter);
}

uint64_t convert_model(std::string_view name, gguf::TensorType type, const fs::path& out, const Reporter& reporter) {
    const std::optional<hub::Address> address = hub_address(name);
    if (address ? !address->is_checkpoint() : !is_folder(name))
        refuse("{} is not a safetensors checkpoint: name its folder, hf:OWNER/NAME, granite or granite-3b",
               display_name(name));
    fs::path folder;
    if (address) {
        const hub::Settings settings = hub::settings_from_environment();
        const std::optional<fs::path> cached = hub::find_cached(settings, *address);
        folder = cached ? *cached : download_checkpoint(settings, *address, reporter);
    } else {
        folder = local_checkpoint(name);
    }
    for (const fs::path& file : safetensors::files_of(folder))
        if (std::error_code absent; fs::equivalent(file, out, absent))
            refuse("{} is a file of the checkpoint; choose another --out", display_name(out));
    const std::string title = address ? title_of(*address) : folder.filename().string();
    return conversion::write(conversion::Conversion(folder, recipe_for).container(title, type), out, reporter);
}

}  // namespace tandem::models
