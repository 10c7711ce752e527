// Parses untrusted JSON, with limits on its depth and on its number of values.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace tandem {

using Json = nlohmann::ordered_json;

// Keeps the order of keys, skips a byte-order mark and reads a lone surrogate escape as U+FFFD. An integer beyond
// 64 bits becomes a binary value that holds its digits. Refuses bad syntax, bad UTF-8 and nesting beyond
// max_json_depth.
Json parse_json(std::string_view text);
constexpr size_t max_json_depth = 256;
// A document with more values is refused too, since a parsed value takes far more memory than its text.
constexpr size_t max_json_values = size_t{1} << 21;

// Returns nothing for text that parse_json refuses.
std::optional<Json> try_parse_json(std::string_view text);

// Returns null if `object` is null, is not an object or has no such key.
const Json* find_member(const Json* object, std::string_view key);

}  // namespace tandem
