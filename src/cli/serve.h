// `tandem serve`
#pragma once

#include "cli/commands.h"
#include "server/options.h"

namespace tandem::cli {

struct ServeArguments {
    std::string model;
    EngineArguments engine;
    server::Options server;
    std::optional<std::string> api_key_file;
    std::optional<int> parallel;
    int pool_tokens = 0;
};
void serve(const ServeArguments& arguments);

}  // namespace tandem::cli
