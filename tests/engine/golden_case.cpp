#include "engine/golden_case.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "models/synthetic_args.h"
#include "support/files.h"

namespace tandem::test {

GoldenCase::GoldenCase(const std::string& name) {
    const std::string file = read_file(shared_folder() / "cases/logits" / (name + ".golden"));
    const size_t planes_begin = file.find('\n') + 1;
    const auto header = nlohmann::json::parse(file.substr(0, planes_begin));
    model = synthetic_options(header.at("args"));
    header.at("tokens").get_to(tokens);
    header.at("vocab").get_to(vocabulary_);
    header.at("positions").get_to(positions_);

    const auto planes = header.at("planes").get<std::vector<std::string>>();
    const size_t plane_bytes = positions_.size() * vocabulary_ * sizeof(float);
    if (file.size() != planes_begin + planes.size() * plane_bytes) fail("the golden case {} has the wrong size", name);
    for (const auto& [mode_name, rules] : header.at("modes").items()) {
        Mode& mode = modes_[mode_name];
        const size_t plane = std::ranges::find(planes, rules.at("plane").get<std::string>()) - planes.begin();
        mode.rows.resize(positions_.size() * vocabulary_);
        std::memcpy(mode.rows.data(), &file.at(planes_begin + plane * plane_bytes), plane_bytes);
        for (const auto& check : rules.at("checks"))
            mode.checks.push_back({check.at(0), check.at(1), check.at(2), check.at(3)});
    }
}

void GoldenCase::expect_instead(const std::string& mode, std::span<const float> logits) {
    for (size_t i = 0; i < positions_.size(); ++i)
        std::copy_n(&logits[positions_[i] * vocabulary_], vocabulary_, &modes_.at(mode).rows[i * vocabulary_]);
}

void GoldenCase::check(const std::string& mode, std::span<const float> logits, int end) const {
    ASSERT_EQ(logits.size(), tokens.size() * vocabulary_);
    const auto not_finite = std::ranges::find_if_not(logits, [](float logit) { return std::isfinite(logit); });
    ASSERT_TRUE(not_finite == logits.end())
        << "a logit is " << *not_finite << " at position " << (not_finite - logits.begin()) / vocabulary_;

    const Mode& expected = modes_.at(mode);
    std::map<int, double> errors;
    for (size_t i = 0; i < positions_.size() && positions_[i] < end; ++i)
        errors[positions_[i]] = relative_error(logits.subspan(positions_[i] * vocabulary_, vocabulary_),
                                               std::span(expected.rows).subspan(i * vocabulary_, vocabulary_));

    std::string measured;
    for (const Check& check : expected.checks) {
        std::vector<double> in_span;
        std::string first_above;
        int shown = 0;
        for (const auto& [position, error] : errors) {
            if (position < check.first || position >= check.end) continue;
            in_span.push_back(error);
            if (error > check.limit && shown++ < 6) first_above += fmt::format(" {}: {:.2g}", position, error);
        }
        if (check.first >= end) continue;
        ASSERT_FALSE(in_span.empty());
        std::ranges::sort(in_span);
        const double quantile = in_span[(in_span.size() * check.percentile + 99) / 100 - 1];  // by nearest rank
        const std::string span = fmt::format("p{} of {}..{}", check.percentile, check.first, std::min(check.end, end));
        measured += fmt::format("; {} {:.2g} (limit {})", span, quantile, check.limit);
        EXPECT_LE(quantile, check.limit) << mode << ", " << span << "; the first positions above it:" << first_above;
    }
    fmt::print("  {}{}\n", mode, measured);
}

}  // namespace tandem::test
