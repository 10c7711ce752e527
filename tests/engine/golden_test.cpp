// The whole forward pass against logits on which independent implementations agree.
#include <algorithm>
#include <tuple>

#include "engine/golden_case.h"
#include "support/files.h"

namespace tandem::test {
namespace {

using engine::PrefillMode;

std::vector<float> by_prefill(const GoldenCase& golden, engine::Options options) {
    options.max_context = int(golden.tokens.size());
    std::vector<float> logits;
    load_engine(golden.model, options).open_session().prefill(golden.tokens, {.on_logits = collect_into(logits)});
    return logits;
}

std::vector<float> by_decode(const GoldenCase& golden, engine::Options options) {
    options.max_context = int(golden.tokens.size());
    engine::Session session = load_engine(golden.model, options).open_session();
    std::vector<float> logits;
    for (const engine::Token& token : golden.tokens) session.decode({&token, 1}, {}, collect_into(logits));
    return logits;
}

std::string label(std::string name) {
    std::ranges::replace(name, '-', '_');
    return name;
}

class GoldenReference : public testing::TestWithParam<const char*> {
    void SetUp() override { SKIP_WITHOUT_SHARED(); }
};

TEST_P(GoldenReference, Unrounded) {
    const GoldenCase golden(GetParam());
    golden.check("unrounded", by_prefill(golden, {.reference = true, .cache_rounding = false}));
}

TEST_P(GoldenReference, F32) {
    const GoldenCase golden(GetParam());
    golden.check("f32", by_prefill(golden, {.reference = true}));
}

class GoldenQuantised : public testing::TestWithParam<std::tuple<const char*, const char*>> {
protected:
    void SetUp() override {
        SKIP_WITHOUT_SHARED();
        if (const std::string reason = why_absent(device()); !reason.empty()) GTEST_SKIP() << reason;
    }
    static GoldenCase read_case() { return GoldenCase(std::get<0>(GetParam())); }
    static std::string device() { return std::get<1>(GetParam()); }
};

TEST_P(GoldenQuantised, Decode) {
    const GoldenCase golden = read_case();
    golden.check("quantised", by_decode(golden, {.device = device()}));
}

TEST_P(GoldenQuantised, ExactPrefill) {
    const GoldenCase golden = read_case();
    golden.check("quantised", by_prefill(golden, {.device = device(), .prefill = PrefillMode::Exact}));
}

TEST_P(GoldenQuantised, SparsePrefill) {
    const GoldenCase golden = read_case();
    golden.check("quantised", by_prefill(golden, {.device = device(), .prefill = PrefillMode::Sparse}));
}

TEST_P(GoldenQuantised, DensePrefill) {
    GoldenCase golden = read_case();
    const std::vector<float> logits = by_prefill(golden, {.device = device(), .prefill = PrefillMode::Dense});
    const int selection_begins = engine::ModelFile(models::make_synthetic(golden.model)).first_selecting_position();
    // The reference needs minutes for the long case, which is too long to keep a GPU waiting.
    const bool reference_too_slow = device() != "cpu" && golden.tokens.size() > 1000;
    if (std::ssize(golden.tokens) <= selection_begins || reference_too_slow)
        return golden.check("quantised", logits, selection_begins);
    golden.expect_instead("quantised", by_prefill(golden, {.prefill = PrefillMode::Dense, .reference = true}));
    golden.check("quantised", logits);
}

const auto small_cases = testing::Values("tiny", "tiny-q4");
const auto large_cases = testing::Values("tiny-deep", "slice", "slice-long");
const auto devices = testing::Values("cpu", "cuda");
const auto by_case = [](const auto& test) { return label(test.param); };
const auto by_case_and_device = [](const auto& test) {
    return label(std::get<0>(test.param)) + "_" + device_label(std::get<1>(test.param));
};

INSTANTIATE_TEST_SUITE_P(, GoldenReference, small_cases, by_case);
INSTANTIATE_TEST_SUITE_P(Large, GoldenReference, large_cases, by_case);
INSTANTIATE_TEST_SUITE_P(, GoldenQuantised, testing::Combine(small_cases, devices), by_case_and_device);
INSTANTIATE_TEST_SUITE_P(Large, GoldenQuantised, testing::Combine(large_cases, devices), by_case_and_device);

}  // namespace
}  // namespace tandem::test
