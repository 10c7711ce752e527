// The building blocks that several definitions use.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ops/activations.h"

namespace tandem::ops::reference {

using Vector = std::vector<float>;
using Span = std::span<float>;
using View = std::span<const float>;

// Part `index` of a dense array whose parts are `width` long.
template <class T>
std::span<T> part(T* array, size_t index, size_t width) {
    return {array + index * width, width};
}

inline Span row_of(const FloatRows& rows, int row, int width) {
    return {rows.data + size_t(row) * rows.stride, size_t(width)};
}
inline Span row_of(const Activations& activations, int row) { return part(activations.values, row, activations.width); }
inline Vector copy_of(View x) { return {x.begin(), x.end()}; }

float dot(View a, View b);
// sum += weight · x
void add_scaled(Span sum, float weight, View x);
// The RMS norm. `weight` may be null.
void normalise(Span x, const float* weight, float epsilon);
void softmax(Span x);
float sigmoid(float x);
// RoPE, on each pair of adjacent values. A negative position undoes it.
void rotate(Span x, const uint64_t* frequencies, int position);
// The indices of the `count` largest scores, best first, ties to the lower index.
std::vector<int> best_of(View scores, int count);

// Calls body(i) for each i below `count`, on all cores.
void for_each_in_parallel(int count, const std::function<void(int)>& body);

}  // namespace tandem::ops::reference
