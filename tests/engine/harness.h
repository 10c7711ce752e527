// Tests that run once on each kind of device, and the models and tokens that they share.
#pragma once

#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "models/synthetic/synthetic.h"
#include "tandem/engine/engine.h"

namespace tandem::test {

using Tokens = std::vector<engine::Token>;

// Why "cpu" or "cuda" cannot run here, or "" if it can.
std::string why_absent(const std::string& device);
// "Cpu" or "Cuda".
std::string device_label(const std::string& device);

class DeviceTest : public testing::TestWithParam<const char*> {
protected:
    void SetUp() override;
    [[nodiscard]] static std::string device() { return GetParam(); }
};

#define ON_EACH_DEVICE(suite)                                         \
    INSTANTIATE_TEST_SUITE_P(, suite, testing::Values("cpu", "cuda"), \
                             [](const auto& test) { return tandem::test::device_label(test.param); })

// The fewest layers that have every kind of attention and of routing.
inline const models::SyntheticOptions small_model{.layers = 4};
// These two have grouped-query attention, with heads of 64 in groups of two and heads of 128 in groups of three.
inline const models::SyntheticOptions small_granite{.preset = "granite-tiny"};
inline const models::SyntheticOptions small_granite_128{.preset = "granite-tiny-128"};

Tokens random_tokens(int count, uint64_t seed = 1, int vocabulary = 384);
engine::Engine load_engine(const models::SyntheticOptions& model, const engine::Options& options);

// Appends each row to `all`.
engine::LogitsCallback collect_into(std::vector<float>& all);

// |got - want| / |want|, and infinity if that is not a number.
double relative_error(std::span<const float> got, std::span<const float> want);

}  // namespace tandem::test
