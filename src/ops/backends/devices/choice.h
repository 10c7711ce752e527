// Which devices `auto` means. Rates are measured only where there is a choice.
#pragma once

#include "ops/backends/devices/machine.h"

namespace tandem::ops {

// The bytes of weights that the main device must hold, and those of the whole model.
struct MainNeeds {
    uint64_t least, all;
};

// Chooses the fastest GPU of those with room for the least. If a discrete GPU holds everything, only such GPUs count.
// `taken` is the second owner, if it was named. The choice is the CPU only if there is no GPU.
std::string choose_main(const Machine& machine, MainNeeds needs, std::string_view taken = "none");

// Chooses an integrated GPU that has room for the cold experts, unless the CPU reads faster. A second discrete GPU may
// be someone else's, so it is used only by name.
std::string choose_second(const Machine& machine, const std::string& main, uint64_t cold_bytes);

}  // namespace tandem::ops
