// Times each tile choice on a device, on the trials of ops/selftest/trial.h.
#pragma once

#include "ops/tuning/tuning_table.h"

namespace tandem::ops {

struct KnobTimes {
    const Knob& knob;
    std::vector<double> seconds;  // for each of its values
    int before, chosen;
};

// Gives the fastest value, if it beats `before` by more than timings vary.
int choose_value(const Knob& knob, std::span<const double> seconds, int before);

// Settles one knob after another. Fails if any value changes a bit of a result. It needs about 1.5 GiB on the device.
TileChoices tune(Backend& device, TileChoices start, const std::function<void(const KnobTimes&)>& report);

}  // namespace tandem::ops
