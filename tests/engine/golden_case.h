// A file of golden logits, and its checks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/harness.h"

namespace tandem::test {

class GoldenCase {
public:
    explicit GoldenCase(const std::string& name);

    // Applies the checks of "unrounded", "f32" or "quantised" to a row for each token, and prints what it measured.
    // Only positions before `end` are judged.
    void check(const std::string& mode, std::span<const float> logits, int end = INT32_MAX) const;
    // Takes other logits, a row for each token, as the right ones for a mode.
    void expect_instead(const std::string& mode, std::span<const float> logits);

    models::SyntheticOptions model;
    Tokens tokens;

private:
    struct Check {
        int first, end, percentile;
        double limit;
    };
    struct Mode {
        std::vector<float> rows;  // one for each of `positions_`
        std::vector<Check> checks;
    };

    size_t vocabulary_ = 0;
    std::vector<int> positions_;
    std::map<std::string, Mode> modes_;
};

}  // namespace tandem::test
