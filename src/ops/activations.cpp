#include "ops/activations.h"

namespace tandem::ops {

Activations Activations::from_row(int row) const {
    const auto skip = [&](auto* plane, int block) {
        return plane != nullptr ? plane + size_t(row) * (width / block) : nullptr;
    };
    const auto skip_int8 = [&](const Int8Rows& rows, int block) {
        return Int8Rows{skip(rows.codes, 1), skip(rows.scales, block), skip(rows.sums, 16)};
    };
    return {width,
            skip(values, 1),
            skip(half_values, 1),
            skip(bfloat_values, 1),
            skip_int8(by_32, 32),
            skip_int8(by_256, 256)};
}

std::array<std::span<std::byte>, Activations::plane_count> Activations::planes(int rows) const {
    const auto plane = [&](auto* first, int block) {
        return std::as_writable_bytes(std::span(first, first != nullptr ? size_t(rows) * (width / block) : 0));
    };
    return {plane(values, 1),        plane(half_values, 1),  plane(bfloat_values, 1),   plane(by_32.codes, 1),
            plane(by_32.scales, 32), plane(by_256.codes, 1), plane(by_256.scales, 256), plane(by_256.sums, 16)};
}

}  // namespace tandem::ops
