// The names that a file has along a chain of symbolic links.
#pragma once

#include <filesystem>
#include <vector>

namespace tandem {

// Returns the path, and then each link's target in turn. Any of them may be the file's published name: ds4 links to
// that name, and the hub's cache links from it to a hash.
std::vector<std::filesystem::path> names_along_links(std::filesystem::path path);

}  // namespace tandem
