#include "ops/tuning/tuner.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "ops/deepseek/cases/trials.h"
#include "ops/selftest/cases.h"

namespace tandem::ops {
namespace {

using namespace selftest;
constexpr int timed_runs = 15;
constexpr double least_gain = 0.03;

// Cases that stay on the device while the choices change.
class ResidentCases {
public:
    ResidentCases(Backend& device, const std::vector<Case>& cases) : device_(device) {
        for (const Case& test : cases)
            calls_.push_back(test.set_up(stages_.emplace_back(device, test.rows, int8_by_32)));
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

    // Gives the median time of a captured graph, which is how decode runs.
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
    Backend& device_;
    std::deque<Stage> stages_;
    std::vector<Call> calls_;
};

class Tuner {
public:
    Tuner(Backend& device, TileChoices start, const std::function<void(const KnobTimes&)>& report)
        : tiles(start), device_(device), report_(report) {}

    TileChoices tiles;

    void settle(int TileChoices::*member, ResidentCases& cases, std::span<const int> row_counts) {
        const Knob& knob = *std::ranges::find(knobs(), member, &Knob::member);
        KnobTimes times{knob, std::vector<double>(knob.values.size()), tiles.*member, 0};
        for (const int rows : row_counts) {
            Planes first;
            for (size_t i = 0; i < knob.values.size(); ++i) {
                tiles.*member = knob.values[i];
                device_.choose_tiles(tiles);
                const Planes planes = cases.run(rows);
                if (i == 0) first = planes;
                for (size_t plane = 0; plane < planes.size(); ++plane)
                    if (const std::string text = bit_difference(planes[plane], first[plane]); !text.empty())
                        fail("{} {} changes a result, which is a bug to report: {}", knob.name, knob.values[i], text);
                times.seconds[i] += cases.seconds(rows);
            }
        }
        tiles.*member = times.chosen = choose_value(knob, times.seconds, times.before);
        device_.choose_tiles(tiles);
        report_(times);
    }

private:
    Backend& device_;
    const std::function<void(const KnobTimes&)>& report_;
};

}  // namespace

int choose_value(const Knob& knob, std::span<const double> seconds, int before) {
    const auto best = std::ranges::min_element(seconds) - seconds.begin();
    const double current = seconds[std::ranges::find(knob.values, before) - knob.values.begin()];
    return seconds[best] < (1 - least_gain) * current ? knob.values[best] : before;
}

TileChoices tune(Backend& device, TileChoices start, const std::function<void(const KnobTimes&)>& report) {
    Limits limits = case_limits;
    limits.rows = trial_rows;
    limits.context = trial_context;
    limits.approximate_weights = 0;
    device.prepare(limits);
    Tuner tuner(device, start, report);
    for_each_deepseek_trial([&](const Trial& trial) {
        ResidentCases cases(device, trial.cases);
        for (const auto& [member, row_counts] : trial.choices) tuner.settle(member, cases, row_counts);
    });
    return tuner.tiles;
}

}  // namespace tandem::ops
