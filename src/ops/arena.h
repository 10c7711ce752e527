// Cuts one allocation into pieces. With no memory behind it, it only counts: that is how memory is planned.
#pragma once

#include <cstddef>

#include "base/portable.h"
#include "ops/activations.h"

namespace tandem::ops {

class Arena {
public:
    Arena() = default;
    explicit Arena(std::byte* base) : base_(base) {}

    template <class T = std::byte>
    T* take(size_t count) {
        std::byte* piece = base_ != nullptr ? base_ + used_ : nullptr;
        used_ += round_up(count * sizeof(T), alignment);
        return reinterpret_cast<T*>(piece);
    }

    FloatRows take_rows(int rows, int width) {
        const int stride = round_up(width, 4);
        return {take<float>(size_t(rows) * stride), stride};
    }

    // `forms` is a set of Form.
    Activations take_activations(int rows, int width, unsigned forms) {
        const size_t count = size_t(rows) * width;
        Activations activations;
        activations.width = width;
        if ((forms & floats) != 0) activations.values = take<float>(count);
        if ((forms & halves) != 0) activations.half_values = take<uint16_t>(count);
        if ((forms & bfloats) != 0) activations.bfloat_values = take<uint16_t>(count);
        if ((forms & int8_by_32) != 0) activations.by_32 = {take<int8_t>(count), take<float>(count / 32), nullptr};
        if ((forms & int8_by_256) != 0)
            activations.by_256 = {take<int8_t>(count), take<float>(count / 256), take<int16_t>(count / 16)};
        return activations;
    }

    [[nodiscard]] size_t used() const { return used_; }

private:
    static constexpr size_t alignment = 256;
    std::byte* base_ = nullptr;
    size_t used_ = 0;
};

}  // namespace tandem::ops
