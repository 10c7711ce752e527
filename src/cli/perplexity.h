// `tandem perplexity`: how well a configuration predicts a text, and how far it is from another.
#pragma once

#include "cli/commands.h"

namespace tandem::cli {

struct Configuration {
    std::string model;
    EngineArguments engine;
};

struct PerplexityArguments {
    Configuration measured;
    std::optional<Configuration> baseline;
    std::string file;
    std::optional<int> window, max_tokens;
    bool added_tokens = false, json = false;
};
void perplexity(const PerplexityArguments& arguments);

}  // namespace tandem::cli
