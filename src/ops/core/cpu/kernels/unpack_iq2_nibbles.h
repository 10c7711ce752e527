// IQ2_XXS for processors whose byte shuffles reach only 16 entries.
//
// One scalar load fetches an octet as eight nibbles: byte k holds weights k and k + 4. Their signs are bits k and k + 4
// of the octet's sign byte, and the nibbles are chosen so that flipping just those bits negates them. So the signs are
// applied where they lie, and one shuffle turns nibbles into codes. The number of instructions sets the speed.
#pragma once

#include "ops/core/cpu/kernels/unpack.h"

namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET {

template <>
struct Unpacker<quant::IQ2_XXS> : UnpackerOf<quant::IQ2_XXS, GroupScale::Integer> {
    static constexpr int bias = iq2_bias;

    template <class Sink>
    TANDEM_PORTABLE void unpack(Blocks blocks, SegmentScales& scales, Sink& sink) const {
        Words words[2 * groups];  // of each group: its indices, then its signs and scale
        blocks.load(0, words);
        scales.scale = halves_to_floats(words[0]) * all_floats(0.125F);
        for (int at = 0; at < 2 * groups; at += 4) blocks.load(2 + 4 * at, words + at);
#pragma GCC unroll 1
        for (int g = 0; g < groups; ++g) {
            const Words signs = with_eighth_signs(sign_fields(words[2 * g + 1]));
#pragma GCC unroll 4
            for (int octet = 0; octet < 4; ++octet) {
                const Words flips = pick_bytes(signs, 0x01010101U * octet) & 0x88442211;
                const Words nibbles = fetch_octets(words[2 * g], octet) ^ flips;
                sink.take(g, 2 * octet, look_up(tables_.codes, nibbles));
                sink.take(g, 2 * octet + 1, look_up(tables_.codes, nibbles >> 4));
            }
            sink.finish(g, (words[2 * g + 1] >> 27) | all_words(1));
        }
    }

private:
    [[nodiscard]] TANDEM_PORTABLE Words fetch_octets(const Words& indices, int octet) const {
        Words octets;
#pragma GCC unroll 4
        for (int p = 0; p < parts; ++p)
            octets.part[p] =
                native::fetch_words(tables_.octets, reinterpret_cast<const uint8_t*>(&indices.part[p]) + octet);
        return octets;
    }

    const Iq2NibbleTables& tables_ = iq2_nibble_tables();
};

}  // namespace tandem::ops::cpu::TANDEM_INSTRUCTION_SET
