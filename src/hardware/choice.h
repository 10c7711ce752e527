// Which devices `auto` means. Rates are measured only where there is a choice.
#pragma once

#include "hardware/machine.h"

namespace tandem::hardware {

// Of weights.
struct MainNeeds {
    uint64_t least, all;
};

// Of the GPUs that have room for the least, the one that reads fastest; but no discrete one needs a second owner if
// another does not. `taken` is the second owner, if it was named. The CPU only if there is no GPU.
std::string choose_main(const Machine& machine, MainNeeds needs, std::string_view taken = "none");

// An integrated GPU that has room for the cold experts, unless the CPU reads faster. A second discrete GPU may be
// someone else's, so it is used only by name.
std::string choose_second(const Machine& machine, const std::string& main, uint64_t cold_bytes);

}  // namespace tandem::hardware
