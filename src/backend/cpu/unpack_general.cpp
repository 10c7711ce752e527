// The types without vector code of their own are unpacked through their descriptions, by one routine for every
// instruction set.
#include "backend/cpu/kernels.h"

namespace tandem::backend::cpu {
namespace {

// Rows are the inner loop, so that where a field lies is worked out once for all of them.
template <class T>
void unpack_described(const uint8_t* first, size_t stride, uint32_t flip, StagedSegment& out) {
    static_assert(T::sum == quant::Sum::Of16);
#pragma GCC unroll 1
    for (int j = 0; j < segment_width; j += 4) {
        const uint8_t* blocks = first + ptrdiff_t(j / T::weights) * T::bytes;
        const int i = j % T::weights;
#pragma GCC unroll 1
        for (size_t row = 0; row < lanes; ++row) out.codes[j / 4][row] = T::quad(blocks + row * stride, i / 4) ^ flip;
        if (j % 16 != 0) continue;
#pragma GCC unroll 1
        for (size_t row = 0; row < lanes; ++row) {
            out.group_scales[j / 16][row] = bits_of(quant::scale_of_weight<T>(blocks + row * stride, i));
            out.negated_offsets[j / 32][row] = -quant::offset_of_weight<T>(blocks + row * stride, i);
        }
    }
}

}  // namespace

size_t segment_bytes_of(gguf::TensorType type) { return gguf::row_bytes(type, segment_width); }

void unpack_general(gguf::TensorType type, const uint8_t* first, size_t stride, uint32_t flip, StagedSegment& out) {
    quant::with_type_among(quant::GeneralTypes{}, type,
                           [&]<class T>(T) { unpack_described<T>(first, stride, flip, out); });
}

}  // namespace tandem::backend::cpu
