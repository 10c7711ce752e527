// Stored keys on the host, packed or as the reference's floats. The size of an entry says which.
#pragma once

#include <span>

#include "ops/selftest/inputs.h"

namespace tandem::selftest {

// Both round as the model does, so every back end holds the same values.
void write_key(std::span<const float> values, std::span<std::byte> entry);
void write_index_key(std::span<const float> values, std::span<std::byte> entry);

Floats read_key(std::span<const std::byte> entry);
Floats read_index_key(std::span<const std::byte> entry);

}  // namespace tandem::selftest
