// Reads the options with which a golden case names its model.
#pragma once

#include <sstream>
#include <string>

#include "base/error.h"
#include "models/synthetic/synthetic.h"

namespace tandem::test {

// As in "--preset tiny --experts q4 --top-k 512 --seed 2".
inline models::SyntheticOptions synthetic_options(const std::string& args) {
    models::SyntheticOptions options;
    std::istringstream words(args);
    for (std::string flag, value; words >> flag >> value;) {
        if (flag == "--preset") {
            options.preset = value;
        } else if (flag == "--seed") {
            options.seed = std::stoull(value);
        } else if (flag == "--experts") {
            options.experts = value == "q4" ? models::SyntheticExperts::Q4 : models::SyntheticExperts::Q2;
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
