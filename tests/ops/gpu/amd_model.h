// AMD's matrix and dot instructions for waves of 32, made of lane exchanges and plain arithmetic. The layouts are those
// that AMD's Matrix Instruction Calculator prints for RDNA 3 and 4. Nothing here comes from hip/fragments.h.
#pragma once

#include "device/gpu/hip/fragments.h"
#include "formats/quant/half.h"

namespace tandem::test {

using device::gpu::amd::Element;
using device::gpu::amd::Generation;
using device::gpu::amd::Words;

struct Place {
    int lane, word;
};

// Of A[i][k], and of B[k][i]. RDNA 3 wants a copy 16 lanes on.
template <Generation G, Element E>
TANDEM_DEVICE Place operand_place(int i, int k) {
    if (G == Generation::Rdna3) return {i, E == Element::Int8 ? k / 4 : k / 2};
    if (E == Element::Int8) return {16 * (k / 8) + i, k / 4 % 2};
    return {16 * (k / 4 % 2) + i, 2 * (k / 8) + k / 2 % 2};
}

// Of D[i][j].
template <Generation G>
TANDEM_DEVICE Place result_place(int i, int j) {
    return G == Generation::Rdna3 ? Place{16 * i % 32 + j, i / 2} : Place{16 * (i / 8) + j, i % 8};
}

// `Lanes` has lane() and from_lane().
template <Generation G, class Lanes>
struct ModelledWave : Lanes {
    static constexpr Generation generation = G;

    TANDEM_DEVICE uint32_t from_partner(uint32_t word, int lane_xor) const {
        return this->from_lane(word, this->lane() ^ lane_xor);
    }

    TANDEM_DEVICE uint32_t from_other_half(uint32_t word) const { return from_partner(word, 16); }

    TANDEM_DEVICE uint32_t dot(uint32_t a, uint32_t b, uint32_t sum) const {
        TANDEM_UNROLL
        for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
        return sum;
    }

    template <Element E, int Count>
    TANDEM_DEVICE Words<8> multiply(Words<Count> a, Words<Count> b, Words<8> sums) const {
        constexpr int per_word = E == Element::Int8 ? 4 : 2;
        const int lane = this->lane(), j = lane % 16;
        // Each half of the wave reads its own copy, so one that is wrong shows.
        const int copy = G == Generation::Rdna3 ? lane - j : 0;
        TANDEM_UNROLL
        for (int k = 0; k < 16; k += per_word) {
            const Place of_b = operand_place<G, E>(j, k);
            const uint32_t right = this->from_lane(b.at[of_b.word], of_b.lane + copy);
            TANDEM_UNROLL
            for (int word = 0; word < 8; ++word) {
                const Place of_a = operand_place<G, E>(row_in(lane, word), k);
                const uint32_t left = this->from_lane(a.at[of_a.word], of_a.lane + copy);
                sums.at[word] =
                    E == Element::Int8 ? dot(left, right, sums.at[word]) : dot_of_floats<E>(left, right, sums.at[word]);
            }
        }
        return sums;
    }

private:
    TANDEM_DEVICE static int row_in(int lane, int word) {
        int row = 0;
        TANDEM_UNROLL
        for (int i = 0; i < 16; ++i)
            if (const Place place = result_place<G>(i, 0); place.lane == lane / 16 * 16 && place.word == word) row = i;
        return row;
    }

    template <Element E>
    TANDEM_DEVICE static uint32_t dot_of_floats(uint32_t a, uint32_t b, uint32_t sum) {
        const auto value = [](uint32_t bits) {
            return E == Element::Half ? quant::half_to_float(uint16_t(bits)) : quant::bfloat_to_float(uint16_t(bits));
        };
        return bits_of(float_of(sum) + value(a) * value(b) + value(a >> 16) * value(b >> 16));
    }
};

}  // namespace tandem::test
