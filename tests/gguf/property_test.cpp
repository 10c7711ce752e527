#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/gguf/header.h"
#include "gguf/sample.h"

namespace tandem::gguf {
namespace {

size_t any_below(size_t end) { return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, end)); }

// Returns whether the parser either refuses `image` in one line, or accepts it with values that can be read and tensors
// that lie apart inside it. The parser gets a buffer of the exact size, so that a sanitizer sees any read past the end.
bool is_refused_or_sound(const std::string& image) {
    const std::vector<char> exact(image.begin(), image.end());
    ParsedHeader header;
    try {
        header = parse_header({exact.data(), exact.size()});
    } catch (const InputError& error) {
        return std::string_view(error.what()).find_first_of("\r\n\x1b") == std::string_view::npos;
    }
    for (const auto& [key, value] : header.metadata.entries()) {
        if (value.summary().find('\n') != std::string::npos) return false;
    }
    std::vector<bool> taken(image.size());
    for (size_t i = 0; i < header.tensors.size(); ++i) {
        const uint64_t start = header.offsets[i], bytes = header.tensors[i].bytes;
        if (start > image.size() || bytes > image.size() - start) return false;
        for (uint64_t at = start; at < start + bytes; ++at) {
            if (taken[at]) return false;
            taken[at] = true;
        }
    }
    return true;
}

TEST(DamagedGguf, EveryFlippedBitIsRefusedOrHarmless) {
    const std::string intact = file_image(sample_container());
    for (size_t bit = 0; bit < 8 * intact.size(); ++bit) {
        std::string image = intact;
        image[bit / 8] = static_cast<char>(image[bit / 8] ^ 1 << bit % 8);
        ASSERT_TRUE(is_refused_or_sound(image)) << "bit " << bit;
    }
}

TEST(DamagedGguf, AnExtremeNumberAnywhereIsRefusedOrHarmless) {
    const std::string intact = file_image(sample_container());
    constexpr uint64_t one = 1;
    for (const uint64_t value : {one - 1, one << 31, one << 32, one << 61, one << 63, -one, -32 * one}) {
        for (size_t at = 0; at + sizeof value <= intact.size(); ++at) {
            std::string image = intact;
            std::memcpy(image.data() + at, &value, sizeof value);
            ASSERT_TRUE(is_refused_or_sound(image)) << value << " at " << at;
        }
    }
}

RC_GTEST_PROP(DamagedGguf, AnyRunOfEditsIsRefusedOrHarmless, ()) {
    std::string image = file_image(sample_container());
    for (int edit = 0; edit < 8; ++edit) {
        const size_t at = any_below(image.size() + 1), removed = any_below(12);
        std::string inserted = *rc::gen::resize(12, rc::gen::arbitrary<std::string>());
        if (*rc::gen::arbitrary<bool>()) inserted.resize(removed);  // keeps the later fields in their places
        image.replace(at, removed, inserted);
        RC_ASSERT(is_refused_or_sound(image));
    }
}

RC_GTEST_PROP(GgufRoundTrip, KeepsEveryKeyAndTensor, (const std::vector<std::string>& texts, int64_t number)) {
    using enum TensorType;
    constexpr std::array types = {F32, F16, BF16, I32, Q8_0, Q2_K, Q4_K, IQ2_XXS};
    Container made;
    made.metadata.set("general.alignment", 8U << any_below(8));
    made.metadata.set("texts", texts);
    made.metadata.set("number", number);
    for (size_t left = any_below(6); left > 0; --left) {
        const TensorType type = types[any_below(types.size())];
        std::vector<uint64_t> dims(1 + any_below(4));
        std::generate(dims.begin(), dims.end(), [] { return 1 + any_below(3); });
        dims[0] *= size_of(type).block_weights;
        made.tensors.push_back(sample_tensor(std::to_string(left), type, dims));
    }

    const std::string image = file_image(made);
    const ParsedHeader parsed = parse_header(image);
    const bool same_keys = parsed.metadata.entries() == made.metadata.entries();
    RC_ASSERT(same_keys);
    RC_ASSERT(parsed.tensors.size() == made.tensors.size());
    for (size_t i = 0; i < made.tensors.size(); ++i) {
        const Tensor &got = parsed.tensors[i], &wanted = made.tensors[i];
        const bool same_entry = got.name == wanted.name && got.type == wanted.type && got.dims == wanted.dims;
        RC_ASSERT(same_entry);
        RC_ASSERT(image.substr(parsed.offsets[i], got.bytes) == bytes_of(wanted));
    }
}

}  // namespace
}  // namespace tandem::gguf
