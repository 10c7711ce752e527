#include "base/links.h"

namespace tandem {

std::vector<std::filesystem::path> names_along_links(std::filesystem::path path) {
    constexpr size_t max_links = 40;  // Linux follows no more, so a loop ends here too
    std::vector<std::filesystem::path> names;
    for (std::error_code not_a_link; !not_a_link && names.size() <= max_links;) {
        names.push_back(path);
        path = path.parent_path() / std::filesystem::read_symlink(path, not_a_link);
    }
    return names;
}

}  // namespace tandem
