#include "formats/gguf/file_names.h"

#include <charconv>

#include "base/error.h"
#include "base/format.h"

namespace tandem::gguf {

std::string ShardName::sibling(int other_index) const {
    return fmt::format("{}-{:05}-of-{:05}.gguf", stem, other_index + 1, count);
}

std::optional<ShardName> parse_shard_name(std::string_view path) {
    constexpr std::string_view ending = "-00000-of-00000.gguf";
    if (path.size() < ending.size()) return std::nullopt;
    const size_t stem = path.size() - ending.size();
    const auto number_at = [&](size_t offset) {
        int number = 0;
        std::from_chars(&path[stem + offset], &path[stem + offset + 5], number);
        return number;
    };
    ShardName name{std::string(path.substr(0, stem)), number_at(1) - 1, number_at(10)};
    if (name.index < 0 || name.index >= name.count || name.sibling(name.index) != path) return std::nullopt;
    return name;
}

void refuse_raw_piece(std::string_view path) {
    constexpr std::string_view part = ".part";
    const size_t at = path.rfind(part);
    if (at == std::string_view::npos) return;
    const std::string_view number = path.substr(at + part.size());
    if (number.find_first_of("0123456789") != 0 || number.find_first_not_of("0123456789of") != std::string_view::npos) {
        return;
    }
    const std::string_view whole = path.substr(0, at);
    refuse("{0} is a raw piece of a GGUF; join all the pieces in order, as with `cat '{1}'.part* > '{1}'`",
           printable(path, 400), printable(whole.substr(whole.rfind('/') + 1), 200));
}

}  // namespace tandem::gguf
