// Reads the options with which a golden case names its model.
#pragma once

#include <sstream>
#include <string>

#include "base/error.h"
#include "model/synthetic/synthetic.h"

namespace tandem::test {

// As in "--preset tiny --experts q4 --top-k 512 --seed 2".
inline model::SyntheticOptions synthetic_options(const std::string& args) {
    model::SyntheticOptions options;
    std::istringstream words(args);
    for (std::string flag, value; words >> flag >> value;) {
        if (flag == "--preset") {
            options.preset = value;
        } else if (flag == "--seed") {
            options.seed = std::stoull(value);
        } else if (flag == "--experts") {
            options.experts = value == "q4" ? model::SyntheticExperts::Q4 : model::SyntheticExperts::Q2;
        } else if (flag == "--layers") {
            options.layers = std::stoi(value);
        } else if (flag == "--expert-count") {
            options.expert_count = std::stoi(value);
        } else if (flag == "--top-k") {
            options.top_k = std::stoi(value);
        } else {
            fail("a golden case has the unknown option {}", flag);
        }
    }
    return options;
}

}  // namespace tandem::test
