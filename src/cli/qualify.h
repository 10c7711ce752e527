// `tandem qualify`
#pragma once

#include "cli/commands.h"
#include "qualify/qualify.h"

namespace tandem::cli {

struct QualifyArguments {
    tandem::qualify::Settings settings;
    EngineArguments engine;
    std::vector<std::string> smoke;
};
void run_qualification(const QualifyArguments& arguments);

}  // namespace tandem::cli
