// The code that moves fragments to AMD's MMA instructions and back, run on the host over a model of those.
#include <gtest/gtest.h>

#include <array>

#include "ops/gpu/amd_model.h"
#include "ops/selftest/inputs.h"

namespace tandem::test {
namespace {

namespace amd = device::gpu::amd;

// Lanes run one after another, so an exchange gives what its source offered in the pass before. Passes repeat until
// nothing changes.
struct HostLanes {
    using Offers = std::vector<std::array<uint32_t, 32>>;

    [[nodiscard]] int lane() const { return own; }
    [[nodiscard]] uint32_t from_lane(uint32_t word, int source) const {
        if (exchange == offers->size()) offers->emplace_back();
        offers->at(exchange).at(own) = word;
        return offers->at(exchange++).at(source);
    }

    int own;
    Offers* offers;
    mutable size_t exchange = 0;
};

template <Generation G, class Program>
auto run_wave(const Program& program) {
    using Wave = ModelledWave<G, HostLanes>;
    std::array<decltype(program(Wave())), 32> results{};
    for (HostLanes::Offers offers, before{{}}; offers != before;) {
        before = offers;
        for (int lane = 0; lane < 32; ++lane) results[lane] = program(Wave{{lane, &offers}});
    }
    return results;
}

// Rows of small integers, which every element holds exactly, and whose sums are exact in any order.
template <Element E>
struct IntegerRows {
    static constexpr int per_word = E == Element::Int8 ? 4 : 2, length = 8 * per_word;
    int at[16][length];

    explicit IntegerRows(uint64_t seed) {
        selftest::Random random(seed);
        for (auto& row : at)
            for (int& value : row) value = random.below(256) - 128;
    }

    [[nodiscard]] uint32_t word(int row, int index) const {
        uint32_t bits = 0;
        for (int i = 0; i < per_word; ++i) {
            const int value = at[row][index * per_word + i];
            const uint32_t element = E == Element::Int8   ? uint8_t(value)
                                     : E == Element::Half ? quant::float_to_half(float(value))
                                                          : bits_of(float(value)) >> 16;
            bits |= element << (32 / per_word * i);
        }
        return bits;
    }
    // As cuda/primitives.cuh lays them out.
    [[nodiscard]] Words<4> left(int lane) const {
        const int g = lane / 4, t = lane % 4;
        return {{word(g, t), word(g + 8, t), word(g, t + 4), word(g + 8, t + 4)}};
    }
    [[nodiscard]] Words<2> right(int lane) const { return {{word(lane / 4, lane % 4), word(lane / 4, lane % 4 + 4)}}; }

    [[nodiscard]] uint32_t times(int row, const IntegerRows& other, int other_row) const {
        int sum = 0;
        for (int k = 0; k < length; ++k) sum += at[row][k] * other.at[other_row][k];
        return E == Element::Int8 ? uint32_t(sum) : bits_of(float(sum));
    }
};

template <Generation G, Element E>
void expect_fragments_multiply() {
    const IntegerRows<E> a(1), b(2);
    const auto got = run_wave<G>(
        [&](const auto& wave) { return amd::multiply_fragments<E>(wave, a.left(wave.lane()), b.right(wave.lane())); });
    for (int i = 0; i < 32 * 4; ++i) {
        const int lane = i / 4, part = i % 4;
        ASSERT_EQ(got[lane].at[part], a.times(lane / 4 + part / 2 * 8, b, lane % 4 * 2 + part % 2))
            << "element " << int(E) << ", lane " << lane << ", part " << part;
    }
}

template <Generation G>
void expect_short_fragments_multiply() {
    IntegerRows<Element::Int8> a(7), b(8);
    const auto got = run_wave<G>([&](const auto& wave) {
        const Words<4> left = a.left(wave.lane());
        return amd::multiply_fragments<Element::Int8, 1>(wave, {{left.at[0], left.at[1]}},
                                                         {{b.right(wave.lane()).at[0]}});
    });
    for (auto& row : a.at) std::fill_n(row + 16, 16, 0);
    for (int i = 0; i < 32 * 4; ++i)
        ASSERT_EQ(got[i / 4].at[i % 4], a.times(i / 16 + i % 4 / 2 * 8, b, i / 4 % 4 * 2 + i % 2)) << i;
}

// As hip/half_gemm.cu reads its operands and finds its results.
template <Generation G>
void expect_rows_multiply() {
    constexpr Element half = Element::Half;
    const IntegerRows<half> a(3), b(4);
    const auto got = run_wave<G>([&](const auto& wave) {
        Words<amd::operand_words<G, half>> left{}, right{};
        for (int i = 0; i < amd::operand_words<G, half>; ++i) {
            left.at[i] = a.word(wave.lane() % 16, amd::first_operand_value<G>(wave.lane()) / 2 + i);
            right.at[i] = b.word(wave.lane() % 16, amd::first_operand_value<G>(wave.lane()) / 2 + i);
        }
        return wave.template multiply<half>(left, right, {});
    });
    for (int i = 0; i < 32 * 8; ++i)
        ASSERT_EQ(got[i / 8].at[i % 8], a.times(amd::result_row<G>(i / 8, i % 8), b, i / 8 % 16)) << i;
}

template <Generation G>
void expect_generation_multiplies() {
    expect_fragments_multiply<G, Element::Int8>();
    expect_fragments_multiply<G, Element::Half>();
    expect_fragments_multiply<G, Element::Bfloat>();
    expect_short_fragments_multiply<G>();
    expect_rows_multiply<G>();
}

TEST(AmdFragments, MultiplyInTheLayoutsOfRdna3) { expect_generation_multiplies<Generation::Rdna3>(); }
TEST(AmdFragments, MultiplyInTheLayoutsOfRdna4) { expect_generation_multiplies<Generation::Rdna4>(); }

TEST(AmdFragments, OneColumnTakesOnlyDotProducts) {
    const IntegerRows<Element::Int8> a(5), b(6);
    const auto got = run_wave<Generation::Rdna3>([&](const auto& wave) {
        return amd::multiply_by_one_column(wave, a.left(wave.lane()), b.right(wave.lane() % 4));
    });
    for (int i = 0; i < 32 * 2; ++i) ASSERT_EQ(got[i / 2].at[i % 2], a.times(i / 8 + i % 2 * 8, b, 0)) << i;
}

}  // namespace
}  // namespace tandem::test
