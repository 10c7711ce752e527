// One weight of a table in the file's layout. A step reads few, so one kernel switches over the types.
#pragma once

#include "formats/quant/types.h"
#include "ops/backends/gpu/kernel.cuh"
#include "ops/core/gpu/family.h"

namespace tandem::ops::gpu {

template <class... Types>
TANDEM_DEVICE float look_up_among(quant::TypeList<Types...>, const Matrix& table, int row, int column) {
    const auto* rows = reinterpret_cast<const uint8_t*>(table.data);
    const auto first = size_t(row) * table.inputs;
    float value = 0;
    (void)((table.type == Types::type &&
            (value = quant::weight<Types>(rows + first / Types::weights * Types::bytes, column, table.codebooks),
             true)) ||
           ...);
    return value;
}

TANDEM_DEVICE float look_up_weight(const Matrix& table, int row, int column) {
    return look_up_among(quant::AllTypes{}, table, row, column);
}

}  // namespace tandem::ops::gpu
