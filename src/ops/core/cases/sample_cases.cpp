// The cases of sample and score.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "ops/core/cases/cases.h"

namespace tandem::selftest {
namespace {

using namespace ops;

// Each filter alone and with the others, in an order that puts unlike rows into one call.
RowSampling varied_sampling(Random& random) {
    const auto one_of = [&]<class T>(std::initializer_list<T> choices) {
        return choices.begin()[random.below(int(choices.size()))];
    };
    RowSampling sampling{{random.bits(), one_of({0.0F, 0.05F, 0.7F, 1.0F, 1.0F, 2.5F}),
                          one_of({0, 0, 0, 1, 2, 40, 1500, 200000}), one_of({1.0F, 1.0F, 0.999F, 0.9F, 0.3F, 0.0F}),
                          one_of({0.0F, 0.0F, 0.0F, 0.02F, 0.5F})}};
    if (random.below(2) == 0) {
        sampling.settings.repeat_penalty = one_of({1.0F, 1.3F, 0.8F});
        sampling.settings.presence_penalty = one_of({0.0F, 1.5F, -0.5F});
        sampling.settings.frequency_penalty = one_of({0.0F, 0.2F});
        sampling.penalty_begin = one_of({0, 100, 297, 1000});
    }
    return sampling;
}

// One row in three gets biases, and one in four a mask that leaves about a quarter of the tokens.
std::vector<RowSampling> with_steering(std::vector<RowSampling> rows, int vocabulary, Stage& stage, Random& random) {
    std::vector<uint32_t> allowed(divide_up(vocabulary, 32));
    for (uint32_t& word : allowed) word = uint32_t(random.bits()) & uint32_t(random.bits());
    const float* biases = stage.put(random.normals(vocabulary, 2));
    const uint32_t* mask = stage.put(allowed);
    for (size_t row = 2; row < rows.size(); row += 3) rows[row].biases = biases;
    for (size_t row = 1; row < rows.size(); row += 4) rows[row].allowed = mask;
    return rows;
}

}  // namespace

Case score_case(int rows, int vocabulary, int best) {
    return {fmt::format("score, {} rows of {} logits, the best {}", rows, vocabulary, best), rows,
            [=](Stage& stage) -> Call {
                Random random(vocabulary);
                const int stride = round_up(vocabulary, 4);
                Floats values = random.normals(size_t(rows) * stride, 3);
                for (float& logit : values) logit = std::round(4 * logit) / 4 + 0.0F;
                std::vector<int32_t> tokens(rows);
                for (int32_t& token : tokens) token = random.below(vocabulary);
                const FloatRows logits = stage.put_rows(values, stride);
                const int32_t* scored = stage.put(tokens);
                auto* out = reinterpret_cast<RowScores*>(stage.output<uint8_t>("scores", sizeof(RowScores)));
                return [=, &stage](Slice slice) {
                    stage.device.run(
                        Score{slice.count, slice.of(logits), vocabulary, slice.of(scored, 1), best, slice.of(out, 1)});
                };
            }};
}

Case sample_case(const char* kind, const SampleShape& shape) {
    const int rows = row_count(shape.step);
    Random settings_source(shape.seed);
    std::vector<RowSampling> settings;
    std::string description = fmt::format("sample, {} {} logits, {}", shape.vocabulary, kind, describe(shape.step));
    for (int row = 0; row < rows; ++row) {
        const RowSampling& s = settings.emplace_back(varied_sampling(settings_source));
        description += fmt::format("\n  row {}: temperature {}, k {}, p {}, min-p {}, penalties {} {} {} from {}", row,
                                   s.settings.temperature, s.settings.top_k, s.settings.top_p, s.settings.min_p,
                                   s.settings.repeat_penalty, s.settings.presence_penalty, s.settings.frequency_penalty,
                                   s.penalty_begin);
    }
    return {description, rows, [=](Stage& stage) -> Call {
                // The history repeats a few tokens that are often the best, so that penalties decide.
                constexpr int favourites = 12;
                const auto favourite = [&](int index) { return shape.vocabulary - 1 - 5 * index; };
                Random random(shape.seed);
                const Sequences& sequences = Sequences::on(stage, shape.step, {});
                for (const Row& start : sequences.starts())
                    for (int position = 0; position < start.run_end; ++position)
                        token_at(start, position) =
                            random.below(8) == 0 ? favourite(random.below(favourites)) : random.below(shape.vocabulary);
                const int stride = round_up(shape.vocabulary, 4);
                Floats logits(size_t(rows) * stride, 1000);
                for (size_t first = 0; first < logits.size(); first += stride) {
                    std::generate_n(&logits[first], shape.vocabulary, [&] { return shape.logit(random); });
                    for (int index = 0; index < favourites; ++index) logits[first + favourite(index)] += 5;
                }

                const FloatRows on_device{stage.state("logits", logits, stride), stride};
                const RowSampling* sampling = stage.put(with_steering(settings, shape.vocabulary, stage, random));
                int32_t* tokens = stage.output<int32_t>("tokens", 1);
                return [=, &stage, &sequences](Slice slice) {
                    stage.device.run(Sample{sequences.on_device(slice), slice.of(on_device), shape.vocabulary,
                                            slice.of(sampling, 1), slice.of(tokens, 1)});
                };
            }};
}

}  // namespace tandem::selftest
