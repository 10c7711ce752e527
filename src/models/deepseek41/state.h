// Where each layer keeps its part of a sequence's state.
#pragma once

#include "models/deepseek4/state.h"
#include "models/deepseek41/config.h"

namespace tandem::models::deepseek41 {

// A layer that is no row source has its source's `keys` and `index_keys`.
deepseek4::State lay_out_state(const Config& config, const ops::DeviceSpec& device);

}  // namespace tandem::models::deepseek41
