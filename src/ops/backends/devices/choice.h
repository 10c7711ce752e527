// Which devices `auto` means. Rates are measured only where there is a choice.
#pragma once

#include "ops/backends/devices/machine.h"

namespace tandem::ops {

// The bytes of weights that the main device must hold, and those of the whole model.
struct MainNeeds {
    uint64_t least, all;
};

// Chooses the fastest GPU of those with room for the least. If a discrete GPU holds everything, only such GPUs count.
// `taken` is the first other owner, if it was named. The choice is the CPU only if there is no GPU.
std::string choose_main(const Machine& machine, MainNeeds needs, std::string_view taken = "none");

// Chooses the GPUs that help with the cold experts, the fastest first, until they have room for all. Then comes the CPU
// if they have not. A GPU helps if it reads about as fast as the CPU or faster, and nobody else fills it.
std::vector<std::string> choose_others(const Machine& machine, const std::string& main, uint64_t cold_bytes);

}  // namespace tandem::ops
