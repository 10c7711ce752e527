// Times each tile choice on a device, with the real model's shapes and synthetic weights.
#pragma once

#include "hardware/tuning_table.h"

namespace tandem::hardware {

struct KnobTimes {
    const Knob& knob;
    std::vector<double> seconds;  // for each of its values
    int before, chosen;
};

// The fastest value, if it beats `before` by more than timings vary.
int choose_value(const Knob& knob, std::span<const double> seconds, int before);

// Settles one knob after another. Fails if any value changes a bit of a result. It needs about 1.5 GiB on the device.
ops::TileChoices tune(ops::Backend& device, ops::TileChoices start,
                      const std::function<void(const KnobTimes&)>& report);

}  // namespace tandem::hardware
