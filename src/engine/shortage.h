// The refusal of a model that does not fit, with what `tandem plan` shows of it.
#pragma once

#include "tandem/base/exceptions.h"
#include "tandem/engine/plan.h"

namespace tandem::engine {

struct Shortage : InputError {
    Shortage(const std::string& message, std::string short_device, uint64_t missing_bytes)
        : InputError(message), device(std::move(short_device)), missing(missing_bytes) {}

    std::string device;
    uint64_t missing;
    Plan plan;  // the smallest that was tried, of the main device
};

}  // namespace tandem::engine
