#include "hardware/tuner.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"

namespace tandem::hardware {
namespace {

using namespace selftest;
using ops::TileChoices;
using enum TensorType;

constexpr int chunk_rows = 1024;
constexpr int timed_runs = 15;
constexpr double least_gain = 0.03;

// Cases that stay on the device while the choices change.
class Workload {
public:
    Workload(ops::Backend& device, const std::vector<Case>& cases) : device_(device) {
        for (const Case& test : cases)
            calls_.push_back(test.set_up(stages_.emplace_back(device, test.rows, ops::int8_by_32)));
    }

    // Gives the results, and leaves the memory as the timing needs it.
    Planes run(int rows) {
        Planes planes;
        for (size_t i = 0; i < calls_.size(); ++i) {
            Result result = stages_[i].run(calls_[i], {rows, rows});
            if (!result.faults.empty()) fail("the device failed while it was tuned: {}", result.faults.front());
            std::ranges::move(result.planes, std::back_inserter(planes));
        }
        return planes;
    }

    // The median, in a recording as decode has them.
    double seconds(int rows) {
        for (int run = 0; run <= timed_runs; ++run) {
            device_.replay(rows, [&] {
                for (const Call& call : calls_) call({0, rows});
            });
            device_.mark(run);
        }
        const std::vector<double> marks = device_.marks(timed_runs + 1);
        std::vector<double> spans;
        for (int run = 0; run < timed_runs; ++run) spans.push_back(marks[run + 1] - marks[run]);
        std::ranges::sort(spans);
        return spans[timed_runs / 2];
    }

private:
    ops::Backend& device_;
    std::deque<Stage> stages_;
    std::vector<Call> calls_;
};

class Tuner {
public:
    Tuner(ops::Backend& device, TileChoices start, const std::function<void(const KnobTimes&)>& report)
        : tiles(start), device_(device), report_(report) {}

    TileChoices tiles;

    // A value's time is the sum over the row counts.
    void settle(int TileChoices::*member, Workload& workload, std::initializer_list<int> row_counts) {
        const Knob& knob = *std::ranges::find(knobs(), member, &Knob::member);
        KnobTimes times{knob, std::vector<double>(knob.values.size()), tiles.*member, 0};
        for (const int rows : row_counts) {
            Planes first;
            for (size_t i = 0; i < knob.values.size(); ++i) {
                tiles.*member = knob.values[i];
                device_.choose_tiles(tiles);
                const Planes planes = workload.run(rows);
                if (i == 0) first = planes;
                for (size_t plane = 0; plane < planes.size(); ++plane)
                    if (const std::string text = bit_difference(planes[plane], first[plane]); !text.empty())
                        fail("{} {} changes a result, which is a bug to report: {}", knob.name, knob.values[i], text);
                times.seconds[i] += workload.seconds(rows);
            }
        }
        tiles.*member = times.chosen = choose_value(knob, times.seconds, times.before);
        device_.choose_tiles(tiles);
        report_(times);
    }

    // A layer's projections, which are more than any GPU's cache holds.
    void dense_products() {
        const Products from_input(64, 4096, {{Q8_0, 1024}, {Q8_0, 512}, {Q8_0, 2048}, {Q8_0, 2048}});
        const Products queries(64, 1024, {{Q8_0, 32768}}), heads(64, 32768, {{Q8_0, 8192, 8}});
        const Products output(64, 8192, {{Q8_0, 4096}}), down(64, 2048, {{Q8_0, 4096}});
        Workload workload(device_, {from_input.test(), queries.test(), heads.test(), output.test(), down.test()});
        settle(&TileChoices::dense_warps, workload, {1, 5});
        settle(&TileChoices::narrow_rows, workload, {12, 24, 48});
    }

    void experts() {
        Experts experts({64, IQ2_XXS, IQ2_XXS, Q2_K, 64, 6, 4096, 2048});
        Random random(1);
        for (int32_t& expert : experts.chosen) expert = random.below(experts.shape.experts);
        Workload workload(device_, {experts.test()});
        settle(&TileChoices::expert_warps, workload, {1, 5});
        settle(&TileChoices::narrow_routes, workload, {16, 32, 64});
    }

    void prefill(int TileChoices::*member, const Case& test) {
        Workload workload(device_, {test});
        settle(member, workload, {test.rows});
    }

private:
    ops::Backend& device_;
    const std::function<void(const KnobTimes&)>& report_;
};

}  // namespace

int choose_value(const Knob& knob, std::span<const double> seconds, int before) {
    const auto best = std::ranges::min_element(seconds) - seconds.begin();
    const double current = seconds[std::ranges::find(knob.values, before) - knob.values.begin()];
    return seconds[best] < (1 - least_gain) * current ? knob.values[best] : before;
}

TileChoices tune(ops::Backend& device, TileChoices start, const std::function<void(const KnobTimes&)>& report) {
    ops::Limits limits = case_limits;
    limits.rows = chunk_rows;
    limits.context = 65536;
    limits.approximate_weights = 0;
    device.prepare(limits);
    Tuner tuner(device, start, report);
    tuner.dense_products();
    tuner.experts();
    tuner.prefill(&TileChoices::attention_heads, attend_case({64, 128, 4, {{4096, 4096 + chunk_rows / 2}}, 512}));
    tuner.prefill(&TileChoices::index_rows, select_case({64, 512, {{16384, 16384 + chunk_rows}}}));
    tuner.prefill(&TileChoices::mix_rows, mix_case({chunk_rows, 4096, 6}));
    return tuner.tiles;
}

}  // namespace tandem::hardware
