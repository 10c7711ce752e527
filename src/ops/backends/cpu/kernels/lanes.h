// Vectors of 16 lanes, made of one, two or four of the processor's own. Each operation gives the same bits on all.
//
// Everything in this folder lives in the namespace of its instruction set. The linker keeps one copy of any other
// inline function, perhaps one with instructions that the processor lacks, so kernels call only functions that are
// always inlined or defined elsewhere, and have no static initialisers. A test checks the objects' symbols.
#pragma once

#include "ops/backends/cpu/kernels.h"

#if defined(TANDEM_KERNELS_AVX512)
#include "ops/backends/cpu/kernels/native_avx512.h"
#define TANDEM_INSTRUCTION_SET avx512
#elif defined(TANDEM_KERNELS_AVX_VNNI)
#define TANDEM_INSTRUCTION_SET avx_vnni
#include "ops/backends/cpu/kernels/native_avx2.h"
#elif defined(TANDEM_KERNELS_AVX2)
#define TANDEM_INSTRUCTION_SET avx2
#include "ops/backends/cpu/kernels/native_avx2.h"
#elif defined(TANDEM_KERNELS_I8MM)
#define TANDEM_INSTRUCTION_SET i8mm
#include "ops/backends/cpu/kernels/native_neon.h"
#elif defined(TANDEM_KERNELS_NEON)
#define TANDEM_INSTRUCTION_SET neon
#include "ops/backends/cpu/kernels/native_neon.h"
#else
#include "formats/quant/half.h"
#include "ops/backends/cpu/kernels/native_portable.h"
#include "ops/numerics.h"
#define TANDEM_INSTRUCTION_SET portable
#endif

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

constexpr int parts = lanes / native::width;
constexpr int vector_registers = native::registers / parts;
constexpr size_t cache_line = 64;

template <class Native>
struct Vector {
    Native part[parts];
};
using Floats = Vector<native::Floats>;
using Words = Vector<native::Words>;  // also 16 signed integers, 32 shorts or 64 bytes

// The loop is unrolled at every optimisation level. Where it stays a loop, GCC 12 can give two live vectors the same
// stack slot.
#define TANDEM_EACH_PART(Result, expression)                                               \
    Result result;                                                                         \
    _Pragma("GCC unroll 4") for (int p = 0; p < parts; ++p) result.part[p] = (expression); \
    return result

template <class N>
TANDEM_PORTABLE Vector<N> operator+(const Vector<N>& a, const Vector<N>& b) {
    TANDEM_EACH_PART(Vector<N>, a.part[p] + b.part[p]);
}
template <class N>
TANDEM_PORTABLE Vector<N> operator*(const Vector<N>& a, const Vector<N>& b) {
    TANDEM_EACH_PART(Vector<N>, a.part[p] * b.part[p]);
}
TANDEM_PORTABLE Floats operator-(const Floats& a) { TANDEM_EACH_PART(Floats, -a.part[p]); }
TANDEM_PORTABLE Words operator|(const Words& a, const Words& b) { TANDEM_EACH_PART(Words, a.part[p] | b.part[p]); }
TANDEM_PORTABLE Words operator&(const Words& a, const Words& b) { TANDEM_EACH_PART(Words, a.part[p] & b.part[p]); }
TANDEM_PORTABLE Words operator&(const Words& a, uint32_t mask) { TANDEM_EACH_PART(Words, a.part[p] & mask); }
TANDEM_PORTABLE Words operator^(const Words& a, uint32_t mask) { TANDEM_EACH_PART(Words, a.part[p] ^ mask); }
TANDEM_PORTABLE Words operator^(const Words& a, const Words& b) { TANDEM_EACH_PART(Words, a.part[p] ^ b.part[p]); }
TANDEM_PORTABLE Words operator<<(const Words& a, int bits) { TANDEM_EACH_PART(Words, a.part[p] << bits); }
TANDEM_PORTABLE Words operator>>(const Words& a, int bits) { TANDEM_EACH_PART(Words, a.part[p] >> bits); }

// Subtracting zero keeps the sign of a zero.
TANDEM_PORTABLE Floats all_floats(float value) { TANDEM_EACH_PART(Floats, value - native::Floats{}); }
TANDEM_PORTABLE Words all_words(uint32_t value) { TANDEM_EACH_PART(Words, value + native::Words{}); }
TANDEM_PORTABLE Words all_words_at(const void* from) { return all_words(read_unaligned<uint32_t>(from)); }

TANDEM_PORTABLE Floats load_floats(const void* from) {
    TANDEM_EACH_PART(Floats,
                     read_unaligned<native::Floats>(static_cast<const uint8_t*>(from) + p * sizeof(native::Floats)));
}
TANDEM_PORTABLE Words load_words(const void* from) {
    TANDEM_EACH_PART(Words,
                     read_unaligned<native::Words>(static_cast<const uint8_t*>(from) + p * sizeof(native::Words)));
}
TANDEM_PORTABLE Floats load_halves(const void* from) {
    TANDEM_EACH_PART(Floats, native::load_halves(static_cast<const uint8_t*>(from) + p * sizeof(native::Words) / 2));
}
template <class N>
TANDEM_PORTABLE void store(void* to, const Vector<N>& vector) {
    for (int p = 0; p < parts; ++p) {
        const N part = vector.part[p];
        memcpy(static_cast<uint8_t*>(to) + p * sizeof part, &part, sizeof part);
    }
}

// The same vector, held in registers.
template <class N>
TANDEM_PORTABLE Vector<N> settled(const Vector<N>& a) {
    TANDEM_EACH_PART(Vector<N>, native::settled(a.part[p]));
}

TANDEM_PORTABLE Floats bits_as_floats(const Words& a) { TANDEM_EACH_PART(Floats, native::Floats(a.part[p])); }
TANDEM_PORTABLE Words bits_as_words(const Floats& a) { TANDEM_EACH_PART(Words, native::Words(a.part[p])); }
TANDEM_PORTABLE Floats integers_to_floats(const Words& a) {
    TANDEM_EACH_PART(Floats, __builtin_convertvector(native::Ints(a.part[p]), native::Floats));
}

// The binary16 in each lane's low bits.
TANDEM_PORTABLE Floats halves_to_floats(const Words& a) {
    TANDEM_EACH_PART(Floats, native::halves_to_floats(a.part[p]));
}

TANDEM_PORTABLE Floats fma(const Floats& a, const Floats& b, const Floats& c) {
    TANDEM_EACH_PART(Floats, native::fma(a.part[p], b.part[p], c.part[p]));
}
TANDEM_PORTABLE Floats larger(const Floats& a, const Floats& b) {
    TANDEM_EACH_PART(Floats, a.part[p] > b.part[p] ? a.part[p] : b.part[p]);
}

// The bits of `a` under the mask, and of `b` elsewhere.
TANDEM_PORTABLE Words merge_bits(uint32_t mask, const Words& a, const Words& b) {
    TANDEM_EACH_PART(Words, ((a.part[p] ^ b.part[p]) & mask) ^ b.part[p]);
}
TANDEM_PORTABLE Words multiply_shorts(const Words& a, const Words& b) {
    TANDEM_EACH_PART(Words, native::Words(native::UnsignedShorts(a.part[p]) * native::UnsignedShorts(b.part[p])));
}
// Rearranges each lane's bytes. A byte of `pattern` is the number of one of them, or `no_byte` for a zero.
constexpr uint32_t no_byte = 0x80;
TANDEM_PORTABLE Words pick_bytes(const Words& a, uint32_t pattern) {
    TANDEM_EACH_PART(Words, native::pick_bytes(a.part[p], pattern));
}
// Two of each lane's bytes, zero-extended to its two shorts.
TANDEM_PORTABLE Words bytes_as_shorts(const Words& a, uint32_t low, uint32_t high) {
    return pick_bytes(a, low | no_byte << 8 | high << 16 | no_byte << 24);
}
// table[byte % 16] for each byte.
TANDEM_PORTABLE Words look_up(const uint8_t* table, const Words& indices) {
    TANDEM_EACH_PART(Words, native::look_up(table, indices.part[p]));
}

// table[index] for each lane.
TANDEM_PORTABLE Words look_up_words(const uint32_t* table, const Words& indices) {
    TANDEM_EACH_PART(Words, native::look_up_words(table, indices.part[p]));
}

// Each lane of `sum` gains the products of its two signed shorts.
TANDEM_PORTABLE Words add_short_products(const Words& sum, const Words& a, const Words& b) {
    TANDEM_EACH_PART(Words, native::add_short_products(sum.part[p], a.part[p], b.part[p]));
}
// Each lane of `sum` gains the products of its four bytes, exactly. Inputs are within ±127. Weights are from 0 to
// 127, or with `Signed` any int8 plus native::signed_bias.
template <bool Signed>
TANDEM_PORTABLE Words add_byte_products(const Words& sum, const Words& weights, const Words& inputs) {
    TANDEM_EACH_PART(Words, native::add_byte_products<Signed>(sum.part[p], weights.part[p], inputs.part[p]));
}

// The same for unsigned weights and a sum that stays within a short. Without VNNI, a lane keeps such a sum in two
// shorts, which saves widening each product. add_scaled(total, sum, as_factor(a, byte)) adds it times that byte of `a`.
// With VNNI, which has a signed_bias of 128, a weight may be any unsigned byte, and an unscaled sum may fill the word.
TANDEM_PORTABLE Words add_small_products(const Words& sum, const Words& weights, const Words& inputs) {
    TANDEM_EACH_PART(Words, native::add_small_products(sum.part[p], weights.part[p], inputs.part[p]));
}
TANDEM_PORTABLE Words as_factor(const Words& a, uint32_t byte) {
    return bytes_as_shorts(a, byte, native::splits_small_sums ? byte : no_byte);
}
TANDEM_PORTABLE Words add_scaled(const Words& total, const Words& sum, const Words& factor) {
    // On NEON, a product of words is one instruction and one of shorts is four.
    return native::multiplies_words ? total + sum * factor : add_short_products(total, sum, factor);
}

#undef TANDEM_EACH_PART

// Transposes 16 rows of 16 bytes: lane l of columns[i] is word i of row l.
TANDEM_PORTABLE void load_columns(const uint8_t* first, size_t stride, Words* columns) {
#pragma GCC unroll 4
    for (int p = 0; p < parts; ++p) {
        native::Words of_part[4];
        native::load_columns(first + p * stride * native::width, stride, of_part);
        for (int i = 0; i < 4; ++i) columns[i].part[p] = of_part[i];
    }
}

// Lane l is the sum of the 16 int8 codes from 16l.
TANDEM_PORTABLE Words sums_of_sixteen(const uint8_t* codes) {
    Words columns[4], sum{};
    load_columns(codes, 16, columns);
    for (const Words& column : columns) sum = add_byte_products<false>(sum, all_words(0x01010101), column);
    return sum;
}

// Folds each of four vectors in halves: lane l gains lane l + 8, then l + 4, l + 2 and l + 1.
TANDEM_PORTABLE void store_folded(const Floats (&vectors)[4], float* sums) {
    native::Floats folded[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
        Floats vector = vectors[i];
        for (int half = parts / 2; half > 0; half /= 2)
            for (int p = 0; p < half; ++p) vector.part[p] += vector.part[p + half];
        folded[i] = vector.part[0];
    }
    native::store_folded(folded, sums);
}

TANDEM_PORTABLE float folded(const Floats& vector) {
    float sums[4];
    store_folded({vector, vector, vector, vector}, sums);
    return sums[0];
}

template <class T>
TANDEM_PORTABLE T smaller(T a, T b) {
    return b < a ? b : a;
}
template <class T>
TANDEM_PORTABLE T larger(T a, T b) {
    return a > b ? a : b;
}

enum class CacheLevel { First = 3, Second = 2 };  // as __builtin_prefetch numbers them

// Asks for memory that is needed soon to be brought to the cache. It need not exist.
template <CacheLevel Level = CacheLevel::Second>
TANDEM_PORTABLE void prefetch(const void* from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += cache_line)
        __builtin_prefetch(static_cast<const uint8_t*>(from) + at, 0, int(Level));
}

template <class T>
TANDEM_PORTABLE T& memory_of(Workspace& workspace) {
    static_assert(sizeof(T) <= Workspace::capacity);
    return *reinterpret_cast<T*>(workspace.bytes);
}

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
