#include "cli/llama_options.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tandem::cli {
namespace {

struct Unneeded {
    std::array<std::string_view, 3> names;
    bool has_value;
    std::string_view reason;
};

constexpr std::string_view places_experts =
    "Tandem places single experts by itself; `tandem plan` shows how, and --device-memory caps the GPU";
constexpr Unneeded unneeded_options[] = {{{"-ngl", "--n-gpu-layers", "--gpu-layers"},
                                          true,
                                          "every layer runs on the GPU if there is one; --device cpu keeps off it"},
                                         {{"-ncmoe", "--n-cpu-moe"}, true, places_experts},
                                         {{"-cmoe", "--cpu-moe"}, false, places_experts},
                                         {{"-ot", "--override-tensor"}, true, places_experts},
                                         {{"--jinja"}, false, "the chat format and its tool calls are built in"},
                                         {{"-fa", "--flash-attn"}, false, "attention is always fused"}};

}  // namespace

TranslatedWords translate_llama_options(std::span<const std::string> words,
                                        const std::function<bool(const std::string&)>& takes_value) {
    TranslatedWords out;
    for (auto word = words.begin(); word != words.end(); ++word) {
        if (*word == "--") {
            out.words.insert(out.words.end(), word, words.end());
            break;
        }
        const std::string name = word->substr(0, word->find('='));
        const auto value = [&] {
            if (name.size() < word->size()) return word->substr(name.size() + 1);
            if (word + 1 == words.end()) refuse("{} needs a value", name);
            return *++word;
        };
        const auto* unneeded = std::ranges::find_if(unneeded_options, [&](const Unneeded& option) {
            return !name.empty() && std::ranges::count(option.names, name) > 0;
        });
        if (unneeded != std::end(unneeded_options)) {
            // Newer releases give -fa a value.
            if (unneeded->has_value ||
                (word + 1 != words.end() && (word[1] == "on" || word[1] == "off" || word[1] == "auto")))
                (void)value();
            out.notes.push_back(fmt::format("{} is not needed: {}", name, unneeded->reason));
        } else if (name == "-m" || name == "--model") {
            out.words.insert(out.words.begin(), value());
        } else if (name == "-hf" || name == "--hf-repo") {
            out.words.insert(out.words.begin(), "hf:" + value());
        } else if (name == "-np" || name == "-md") {
            out.words.insert(out.words.end(), {name == "-np" ? "--parallel" : "--draft", value()});
        } else {
            out.words.push_back(*word);
            if (takes_value(*word) && word + 1 != words.end()) out.words.push_back(*++word);
        }
    }
    return out;
}

}  // namespace tandem::cli
