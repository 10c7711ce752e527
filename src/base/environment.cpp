#include "base/environment.h"

#include <cstdlib>

namespace tandem {

std::optional<std::string> environment_variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<std::filesystem::path> path_variable(const char* name) {
    const std::optional<std::string> value = environment_variable(name);
    if (!value) return std::nullopt;
    return value->starts_with("~/") ? environment_variable("HOME").value_or("~") + value->substr(1) : *value;
}

std::optional<std::filesystem::path> user_cache_folder() {
    if (auto caches = path_variable("XDG_CACHE_HOME")) return caches;
    if (const auto home = path_variable("HOME")) return *home / ".cache";
    return std::nullopt;
}

}  // namespace tandem
