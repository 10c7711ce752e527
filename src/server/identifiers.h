// Random names and seeds, and the time.
#pragma once

#include <fmt/core.h>

#include <ctime>
#include <random>
#include <string>

namespace tandem::server {

inline uint64_t random_bits() {
    thread_local std::random_device source;
    return uint64_t{source()} << 32 | source();
}

inline std::string new_id(std::string_view prefix) {
    return fmt::format("{}{:016x}{:08x}", prefix, random_bits(), uint32_t(random_bits()));
}

inline int64_t unix_time() { return std::time(nullptr); }

}  // namespace tandem::server
