// Granite's forward pass on each device, against the reference. tests/python checks the real weights.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/harness.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

class Granite : public DeviceTest {
protected:
    static std::vector<float> logits_of(const models::SyntheticOptions& model, engine::Options options, int length) {
        options.max_context = length;
        std::vector<float> logits;
        load_engine(model, options).open_session().prefill(random_tokens(length), {.on_logits = collect_into(logits)});
        return logits;
    }

    // Rounding can flip a route, which moves one position a long way, so the median position is judged.
    static double median_error(const models::SyntheticOptions& model, int length) {
        const std::vector<float> want = logits_of(model, {.reference = true}, length);
        const std::vector<float> got = logits_of(model, {.device = device()}, length);
        const size_t width = want.size() / length;
        std::vector<double> errors;
        for (size_t first = 0; first < want.size(); first += width)
            errors.push_back(
                relative_error(std::span(got).subspan(first, width), std::span(want).subspan(first, width)));
        std::ranges::sort(errors);
        fmt::print("  {} {}: median {:.2g}, worst {:.2g}\n", model.preset, model.types, errors[length / 2],
                   errors.back());
        EXPECT_LT(errors.back(), 0.25);
        return errors[length / 2];
    }
};
using LargeGranite = Granite;

TEST_P(Granite, MatchesTheReference) {
    EXPECT_LT(median_error(small_granite, 140), 0.02);
    EXPECT_LT(median_error({.preset = "granite-tiny", .types = "all-q4_k"}, 40), 0.03);
    EXPECT_LT(median_error({.preset = "granite-tiny-128", .types = "all-f16"}, 140), 0.002);
}

TEST_P(LargeGranite, MatchesTheReferenceAtFullSize) { EXPECT_LT(median_error({.preset = "granite"}, 40), 0.03); }

TEST_P(Granite, HasNoDraftModel) {
    EXPECT_EQ(refusal([] { load_engine(small_granite, {.device = device(), .draft = "mini"}); }),
              "Granite MoE has no draft model; use --draft ngram");
}

ON_EACH_DEVICE(Granite);
ON_EACH_DEVICE(LargeGranite);

}  // namespace
}  // namespace tandem::test
