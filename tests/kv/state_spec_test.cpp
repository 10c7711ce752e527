// Which bytes of a sequence's state are live.
#include "kv/state_spec.h"

#include <gmock/gmock.h>

namespace tandem::kv {
namespace {

std::vector<std::byte> counting_bytes(size_t count) {
    std::vector<std::byte> bytes(count);
    for (size_t i = 0; i < count; ++i) bytes[i] = std::byte(1 + i % 251);
    return bytes;
}

TEST(StateSpec, PacksOnlyTheEntriesThatItsTokensComplete) {
    StateSpec spec;
    const StateSpec::Part each = spec.add_paged("keys", 0, 3, 1), pooled = spec.add_paged("pooled", 0, 5, 4);
    const std::vector<std::byte> page = counting_bytes(spec.page_bytes());
    ASSERT_EQ(spec.packed_bytes(7), 7U * 4 + 7 * 3 + 5);
    std::vector<std::byte> packed(spec.packed_bytes(7)), unpacked(page.size());
    spec.pack(page, 7, packed);
    spec.unpack(packed, 7, unpacked);
    for (size_t i = 0; i < page.size(); ++i) {
        const bool live =
            i < 28 || (i >= each.offset && i < each.offset + 21) || (i >= pooled.offset && i < pooled.offset + 5);
        ASSERT_EQ(unpacked[i], live ? page[i] : std::byte{}) << i;
    }
}

// Marks each slot of a ring with one-byte entries that survives packing and unpacking.
std::string live_slots(const StateSpec& spec, int earliest, int length) {
    const std::vector<std::byte> rings = counting_bytes(spec.ring_bytes());
    std::vector<std::byte> packed(spec.packed_ring_bytes(earliest, length)), unpacked(rings.size());
    spec.pack_rings(rings, earliest, length, packed);
    spec.unpack_rings(packed, earliest, length, unpacked);
    std::string slots;
    for (size_t slot = 0; slot < rings.size(); ++slot) slots += unpacked[slot] == rings[slot] ? 'x' : '.';
    EXPECT_EQ(std::ranges::count(slots, 'x'), std::ssize(packed));
    return slots;
}

TEST(StateSpec, PacksOnlyTheSlotsThatARestorableLengthReads) {
    StateSpec spec;
    ASSERT_EQ(spec.add_ring("window", 0, 1, 4).slots, 12);
    EXPECT_EQ(live_slots(spec, 0, 5), "xxxxx.......");
    EXPECT_EQ(live_slots(spec, 12, 20), "xxxxxxxxxxxx");
    // Three rows were rolled back, so positions 8 to 16 are live.
    EXPECT_EQ(live_slots(spec, 12, 17), "xxxxx...xxxx");
}

TEST(StateSpec, ARingThatIsReadByGroupsKeepsOnlyTheOpenOnes) {
    StateSpec single, overlapping;
    single.add_ring("projections", 0, 1, 4, 4);
    EXPECT_EQ(live_slots(single, 8, 8), "............");
    EXPECT_EQ(live_slots(single, 11, 11), "........xxx.");
    EXPECT_EQ(live_slots(single, 7, 9), "....xxxxx...");
    overlapping.add_ring("projections", 0, 1, 8, 4);
    EXPECT_EQ(live_slots(overlapping, 8, 8), "....xxxx........");
}

}  // namespace
}  // namespace tandem::kv
