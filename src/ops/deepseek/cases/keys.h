// Stored keys on the host, packed or as the reference's floats. The size of an entry says which.
#pragma once

#include <span>

#include "ops/selftest/inputs.h"

namespace tandem::selftest {

// These round as the model does, so every back end holds the same values. The last two are V4.1's.
void write_key(std::span<const float> values, std::span<std::byte> entry);
void write_index_key(std::span<const float> values, std::span<std::byte> entry);
void write_window_key(std::span<const float> values, std::span<std::byte> entry);
void write_compressed_row(std::span<const float> values, std::span<std::byte> entry);

// It takes all three kinds of key.
Floats read_key(std::span<const std::byte> entry);
Floats read_index_key(std::span<const std::byte> entry);

}  // namespace tandem::selftest
