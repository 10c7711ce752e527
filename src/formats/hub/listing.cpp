#include "formats/hub/listing.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <span>

#include "base/format.h"
#include "formats/gguf/file_names.h"

namespace tandem::hub {
namespace {

constexpr size_t max_listed_choices = 40;

std::string folded(std::string text) {
    std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return text;
}

// The name without its folders, shard number and extension.
std::string stem_of(const std::string& file) {
    const std::optional<gguf::ShardName> shard = gguf::parse_shard_name(file);
    const std::filesystem::path path(shard ? shard->stem : file);
    return shard ? path.filename() : path.stem();
}

bool mentions(const std::string& file, std::initializer_list<std::string_view> words) {
    const std::string stem = folded(stem_of(file));
    return std::ranges::any_of(words, [&](std::string_view word) { return stem.find(word) != std::string::npos; });
}

bool is_drafter(const ListedFile& file) { return mentions(file.name, {"dspark", "dflash", "draft"}); }

// An underscore may come before the word but not after it, so that Q4_K does not match Q4_K_M.
bool has_word(const std::string& path, const std::string& word) {
    const std::string text = "/" + folded(path);
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1))
        if (std::isalnum(uint8_t(text[at - 1])) == 0 && text.find_first_of("-./", at + word.size()) == at + word.size())
            return true;
    return false;
}

}  // namespace

std::vector<ListedFile> whole_ggufs(const std::vector<ListedFile>& files) {
    std::map<std::string, uint64_t> sizes;
    for (const auto& [name, size] : files) {
        if (!name.ends_with(".gguf") || mentions(name, {"mmproj", "vision", "-mtp-", "engram"})) continue;
        const std::optional<gguf::ShardName> shard = gguf::parse_shard_name(name);
        sizes[shard ? shard->sibling(0) : name] += size;
    }
    std::vector<ListedFile> ggufs;
    for (const auto& [name, size] : sizes) ggufs.push_back({name, size});
    return ggufs;
}

std::vector<ListedFile> matching_ggufs(const std::vector<ListedFile>& files, const Address& address) {
    const std::string word = folded(address.quant);
    std::vector<ListedFile> found = whole_ggufs(files);
    std::erase_if(found, [&](const ListedFile& file) {
        return is_drafter(file) != address.is_drafter || !has_word(file.name, word);
    });
    const auto prefer = [&](const auto& test) {
        if (std::ranges::any_of(found, test)) std::erase_if(found, std::not_fn(test));
    };
    prefer([&](const ListedFile& file) { return folded(stem_of(file.name)).ends_with(word); });
    prefer([&](const ListedFile& file) { return !has_word(file.name, "ud-" + word); });
    return found;
}

std::string list_choices(const std::vector<ListedFile>& ggufs) {
    std::vector<std::string> choices;
    for (const ListedFile& file : std::span(ggufs).first(std::min(ggufs.size(), max_listed_choices))) {
        // The words with which all files of this kind begin are left out.
        const std::string stem = stem_of(file.name);
        size_t shared = stem.size();
        for (const ListedFile& other : ggufs) {
            if (is_drafter(other) != is_drafter(file)) continue;
            const std::string other_stem = stem_of(other.name);
            shared = std::min<size_t>(shared, std::ranges::mismatch(stem, other_stem).in1 - stem.begin());
        }
        size_t start = stem.substr(0, shared).find_last_of("-.") + 1;
        if (stem.substr(0, start).ends_with("UD-")) start -= 3;
        const std::string folder = std::filesystem::path(file.name).parent_path().filename();
        const auto is_namesake = [&](const ListedFile& other) { return stem_of(other.name) == stem; };
        const bool by_folder = !folder.empty() && std::ranges::count_if(ggufs, is_namesake) > 1;
        choices.push_back(fmt::format("{} ({}{})", printable(by_folder ? folder : stem.substr(start)),
                                      is_drafter(file) ? "a drafter, " : "", format_bytes(file.size)));
    }
    if (ggufs.size() > choices.size()) choices.push_back(fmt::format("and {} more", ggufs.size() - choices.size()));
    return fmt::format("{}", fmt::join(choices, ", "));
}

}  // namespace tandem::hub
