// llama.cpp's spellings that the parser cannot take as aliases: long names with one dash, the model as an option, and
// options that Tandem has no need of.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace tandem::cli {

struct TranslatedWords {
    std::vector<std::string> words;
    std::vector<std::string> notes;  // why each option that was dropped is not needed
};

// `words` follow the command's name. `takes_value` says so of Tandem's own options, whose values stay as they are.
TranslatedWords translate_llama_options(std::span<const std::string> words,
                                        const std::function<bool(const std::string&)>& takes_value);

}  // namespace tandem::cli
