// The names of a model that comes in several files.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::gguf {

// A shard, such as STEM-00002-of-00004.gguf, is a complete GGUF that holds some of the tensors.
struct ShardName {
    std::string stem;
    int index;  // from 0
    int count;

    [[nodiscard]] std::string sibling(int other_index) const;
};

// Returns nothing for another kind of name. `path` may have folders, which become part of the stem.
std::optional<ShardName> parse_shard_name(std::string_view path);

// Refuses NAME.part00 and NAME.part1of2, which are byte ranges of one GGUF, and says how to join them.
void refuse_raw_piece(std::string_view path);

}  // namespace tandem::gguf
