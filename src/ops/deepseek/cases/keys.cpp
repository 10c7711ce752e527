#include "ops/deepseek/cases/keys.h"

#include <algorithm>

#include "ops/deepseek/operations.h"
#include "ops/deepseek/packed_keys.h"

namespace tandem::selftest {
namespace {

using namespace ops;
using namespace ops::deepseek;
using View = std::span<const float>;

float largest_in_block(View values, size_t block, size_t width) {
    float largest = 0;
    for (const float x : values.subspan(block * width, width)) largest = std::max(largest, std::fabs(x));
    return largest;
}

template <class Packed>
void write(const Packed& key, Floats (*read)(std::span<const std::byte>), std::span<std::byte> entry) {
    if (entry.size() == sizeof key)
        std::memcpy(entry.data(), &key, sizeof key);
    else
        std::memcpy(entry.data(), read(std::as_bytes(std::span(&key, 1))).data(), entry.size());
}

Floats as_floats(std::span<const std::byte> entry) {
    Floats values(entry.size() / sizeof(float));
    std::memcpy(values.data(), entry.data(), entry.size());
    return values;
}

Floats values_of(const PackedWindowKey& key) {
    Floats values(head_width);
    for (int j = 0; j < head_width; ++j) values[j] = fp8_value(key.codes[j], key.exponents[j / v41_fp8_block]);
    return values;
}

Floats values_of(const PackedRow& key) {
    Floats values(head_width);
    for (int j = 0; j < head_width; ++j)
        values[j] = fp4_value(key.codes[j / 2] >> (4 * (j % 2)) & 15, 0) * fp8_value(key.scales[j / nv4_block], 0);
    return values;
}

}  // namespace

void write_key(View values, std::span<std::byte> entry) {
    PackedKey key{};
    for (int block = 0; block < unrotated_width / fp8_block; ++block)
        key.exponents[block] = int8_t(fp8_exponent(largest_in_block(values, block, fp8_block)));
    for (int j = 0; j < unrotated_width; ++j) key.codes[j] = fp8_code(values[j], key.exponents[j / fp8_block]);
    for (int j = 0; j < rotated_width; ++j) key.rotated[j] = quant::float_to_half(values[unrotated_width + j]);
    write(key, read_key, entry);
}

void write_index_key(View values, std::span<std::byte> entry) {
    PackedIndexKey key{};
    for (int block = 0; block < index_width / fp4_block; ++block)
        key.exponents[block] = int8_t(fp4_exponent(largest_in_block(values, block, fp4_block)));
    for (int j = 0; j < index_width; ++j)
        key.codes[j / 2] |= uint8_t(fp4_code(values[j], key.exponents[j / fp4_block]) << (4 * (j % 2)));
    write(key, read_index_key, entry);
}

void write_window_key(View values, std::span<std::byte> entry) {
    PackedWindowKey key{};
    for (int block = 0; block < head_width / v41_fp8_block; ++block)
        key.exponents[block] = int8_t(fp8_exponent(largest_in_block(values, block, v41_fp8_block)));
    for (int j = 0; j < head_width; ++j) key.codes[j] = fp8_code(values[j], key.exponents[j / v41_fp8_block]);
    write(key, read_key, entry);
}

void write_compressed_row(View values, std::span<std::byte> entry) {
    PackedRow key{};
    for (int j = 0; j < head_width; ++j) {
        const Nv4Rounding rounding(largest_in_block(values, j / nv4_block, nv4_block));
        key.scales[j / nv4_block] = rounding.scale_code;
        key.codes[j / 2] |= uint8_t(rounding.code(values[j]) << (4 * (j % 2)));
    }
    write(key, read_key, entry);
}

Floats read_key(std::span<const std::byte> entry) {
    if (entry.size() == sizeof(PackedWindowKey)) return values_of(read_unaligned<PackedWindowKey>(entry.data()));
    if (entry.size() == sizeof(PackedRow)) return values_of(read_unaligned<PackedRow>(entry.data()));
    if (entry.size() != sizeof(PackedKey)) return as_floats(entry);
    const auto key = read_unaligned<PackedKey>(entry.data());
    Floats values(head_width);
    for (int j = 0; j < unrotated_width; ++j)
        values[j] = quant::half_to_float(quant::float_to_half(fp8_value(key.codes[j], key.exponents[j / fp8_block])));
    for (int j = 0; j < rotated_width; ++j) values[unrotated_width + j] = quant::half_to_float(key.rotated[j]);
    return values;
}

Floats read_index_key(std::span<const std::byte> entry) {
    if (entry.size() != sizeof(PackedIndexKey)) return as_floats(entry);
    const auto key = read_unaligned<PackedIndexKey>(entry.data());
    Floats values(index_width);
    for (int j = 0; j < index_width; ++j)
        values[j] = fp4_value(key.codes[j / 2] >> (4 * (j % 2)) & 15, key.exponents[j / fp4_block]);
    return values;
}

}  // namespace tandem::selftest
