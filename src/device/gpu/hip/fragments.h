// Which lane holds what in AMD's MMA instructions, and how the kernels' fragments get there and back.
//
// WMMA multiplies 16 × 16 matrices: D[i][j] += Σ_k A[i][k] · B[k][j]. Lane l holds row l % 16 of A, and column l % 16
// of B and D. On RDNA 3 both halves of the wave hold all of k; on RDNA 4 each holds half. Any order of k will do, as
// long as A and B have the same.
//
// The kernels' fragments are those of cuda/primitives.cuh, with lane (g, t) = (lane / 4, lane % 4). The left matrix
// becomes B, its rows g and g + 8 as columns 2g and 2g + 1. The right one's eight columns become rows of A.
//
// `Wave` has the instructions: hip/instructions.cuh on the device, and a model of AMD's layouts in the tests.
#pragma once

#include <cstdint>

#include "device/gpu/device_code.h"

namespace tandem::device::gpu::amd {

enum class Generation { Rdna3, Rdna4 };
enum class Element { Int8, Half, Bfloat };

// Floats travel as their bits.
template <int Count>
struct Words {
    uint32_t at[Count];
};

template <Generation G, Element E>
constexpr int operand_words = (E == Element::Int8 ? 4 : 8) / (G == Generation::Rdna4 ? 2 : 1);

// Gives the first of a row's 16 values that a lane holds, if it reads them side by side from memory.
template <Generation G>
TANDEM_DEVICE int first_operand_value(int lane) {
    return G == Generation::Rdna4 ? lane / 16 * 8 : 0;
}

// The row of D in a lane's register `index`.
template <Generation G>
TANDEM_DEVICE int result_row(int lane, int index) {
    return G == Generation::Rdna4 ? lane / 16 * 8 + index : 2 * index + lane / 16;
}

// Transposes the 2 × 2 matrix that an even lane and the next one hold.
template <class Wave>
TANDEM_DEVICE Words<2> transposed_pair(const Wave& wave, uint32_t first, uint32_t second) {
    const bool odd = wave.lane() % 2 != 0;
    const uint32_t received = wave.from_partner(odd ? first : second, 1);
    return {{odd ? received : first, odd ? second : received}};
}

// left (16 rows) · right (8 columns), each row and column `Parts` times 16 bytes long. Gives x, y, z and w.
template <Element E, int Parts, class Wave>
TANDEM_DEVICE Words<4> multiply_fragments(const Wave& wave, Words<2 * Parts> left, Words<Parts> right) {
    constexpr Generation generation = Wave::generation;
    const int lane = wave.lane(), slot = lane % 16;

    // Lane (g, t) now has row t % 2 of its pair, for quarters t & 2 and the next.
    Words<2> rows[Parts];
    TANDEM_UNROLL
    for (int part = 0; part < Parts; ++part)
        rows[part] = transposed_pair(wave, left.at[2 * part], left.at[2 * part + 1]);
    // Columns are repeated so that registers 0 to 3 of D get the first four in one half of the wave, the rest in the
    // other.
    const int column = generation == Generation::Rdna4 ? slot / 8 * 4 + slot % 4 : slot % 2 * 4 + slot / 2 % 4;

    // Int8 takes an instruction for each part.
    constexpr int steps = E == Element::Int8 ? Parts : 1, words = operand_words<generation, E>;
    constexpr int own_words = operand_words<Generation::Rdna4, E>;
    static_assert(E == Element::Int8 || Parts == 2);
    Words<8> sums{};
    TANDEM_UNROLL
    for (int step = 0; step < steps; ++step) {
        Words<words> a, b;
        TANDEM_UNROLL
        for (int word = 0; word < own_words; ++word) {
            const int quarter = word % 2, part = E == Element::Int8 ? step : word / 2;
            const auto of_right = [&](int half) {
                return wave.from_lane(right.at[part], 4 * column + 2 * half + quarter);
            };
            const uint32_t own = wave.from_lane(rows[part].at[quarter], slot / 2 * 4 + lane / 16 * 2 + slot % 2);
            if constexpr (generation == Generation::Rdna4) {
                a.at[word] = of_right(lane / 16);
                b.at[word] = own;
            } else {
                // Weights that serve many products wait in registers as on RDNA 4, and are doubled for each.
                const uint32_t other = wave.from_other_half(own);
                a.at[word] = of_right(0);
                b.at[word] = lane < 16 ? own : other;
                a.at[own_words + word] = of_right(1);
                b.at[own_words + word] = lane < 16 ? other : own;
            }
        }
        sums = wave.template multiply<E>(a, b, sums);
    }

    // Lane (g, t) fetches row t % 2 of its pair, for the four columns from 2 (t & 2), and trades half with its partner.
    const int source = lane / 2 % 2 * 16 + lane / 4 * 2 + lane % 2;
    const Words<2> even = transposed_pair(wave, wave.from_lane(sums.at[0], source), wave.from_lane(sums.at[2], source));
    const Words<2> odd = transposed_pair(wave, wave.from_lane(sums.at[1], source), wave.from_lane(sums.at[3], source));
    return {{even.at[0], odd.at[0], even.at[1], odd.at[1]}};
}

// The same for int8 where all eight columns are equal. A lane then has its own quarter of them already, so a few dot
// products do, and nothing crosses the wave. The results are those of rows g and g + 8.
template <int Parts, class Wave>
TANDEM_DEVICE Words<2> multiply_by_one_column(const Wave& wave, Words<2 * Parts> left, Words<Parts> right) {
    Words<2> sums;
    TANDEM_UNROLL
    for (int row = 0; row < 2; ++row) {
        uint32_t sum = 0;
        TANDEM_UNROLL
        for (int part = 0; part < Parts; ++part) sum = wave.dot(left.at[2 * part + row], right.at[part], sum);
        sum += wave.from_partner(sum, 1);
        sums.at[row] = sum + wave.from_partner(sum, 2);
    }
    return sums;
}

}  // namespace tandem::device::gpu::amd
