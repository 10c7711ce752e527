#include "backend/operand.h"

namespace tandem::backend {

Operand Operand::from_row(int row) const {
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

}  // namespace tandem::backend
