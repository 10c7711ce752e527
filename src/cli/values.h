// Numbers and sizes as people type them. Each reader refuses anything else, naming the option.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tandem::cli {

// Reads a decimal int, uint64_t or float.
template <class Number>
Number parse_number(std::string_view option, std::string_view text);

// Reads "2048,16384", or with K for 1024, "2K,16K".
std::vector<int> parse_counts(std::string_view option, std::string_view text);
int parse_count(std::string_view option, std::string_view text);

// Reads "32GiB", "1.5 GB", "512m" or plain bytes. GB is decimal; G and GiB are binary.
uint64_t parse_size(std::string_view option, std::string_view text);

}  // namespace tandem::cli
