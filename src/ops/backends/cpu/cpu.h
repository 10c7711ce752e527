// The fast CPU back end. Its results are the same bytes for every thread count and instruction set.
#pragma once

#include <memory>
#include <optional>

#include "device/cpu/topology.h"
#include "ops/backend.h"
#include "ops/backends/cpu/instruction_set.h"
#include "ops/backends/cpu/read_pattern.h"

namespace tandem::ops::cpu {

struct Options {
    int threads = 0;                                // 0 is one for each core that the process may use
    std::optional<InstructionSet> instruction_set;  // the fastest, if absent
    device::cpu::CoreShare share{};
    ReadPattern read_pattern = fastest_read_pattern();
};

// Refuses an instruction set that the processor lacks.
std::unique_ptr<Backend> make_backend(const Options& options);

// What the back end's info() gives, without starting its threads.
DeviceInfo describe();

}  // namespace tandem::ops::cpu
