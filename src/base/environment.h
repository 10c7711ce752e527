// The standard environment variables that name a user's folders.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace tandem {

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);
// Expands a leading ~, which is still there when a service file or a container sets the variable without a shell.
std::optional<std::filesystem::path> path_variable(const char* name);
// Returns XDG_CACHE_HOME, or else ~/.cache.
std::optional<std::filesystem::path> user_cache_folder();

}  // namespace tandem
