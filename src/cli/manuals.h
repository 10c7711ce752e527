// The man page and the shells' completions, written from the same options that are parsed.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace tandem::cli {

struct OptionHelp {
    std::vector<std::string> names;  // with their dashes, unless it is positional
    std::string value;               // "FILE"; empty for a flag
    std::string help, group;

    [[nodiscard]] bool positional() const { return !names.front().starts_with('-'); }
    bool operator==(const OptionHelp&) const = default;
};

struct CommandHelp {
    std::string name, summary;
    std::vector<OptionHelp> options;
};

std::string man_page(std::span<const CommandHelp> commands);
// Refuses any shell but bash, zsh and fish.
std::string completion_script(std::string_view shell, std::span<const CommandHelp> commands);

}  // namespace tandem::cli
