// A driver that pins only so much slows a model down, and changes none of its bits.
#include <gmock/gmock.h>

#include <list>

#include "base/error.h"
#include "engine/internals.h"
#include "engine/rig.h"
#include "engine/wrapped_device.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

using experts::PinnedExperts;
using Range = std::span<const std::byte>;

// Acts as a GPU whose driver pins up to a limit, and rejects what a real one rejects. The headroom is larger than these
// models, so it does not count towards the limit.
class StingyDriver final : public WrappedDevice {
public:
    StingyDriver(const std::string& id, size_t limit) : WrappedDevice(ops::open_device(id, 1)), limit_(limit) {}

    [[nodiscard]] bool is_host() const override { return false; }
    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> pages) override {
        if (!allows(pages)) fail("cannot pin");
        return record(pages, WrappedDevice::pin(pages));
    }
    [[nodiscard]] std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages) override {
        return allows(pages) ? record(pages, nullptr) : nullptr;
    }
    void run_any(const ops::AnyOperation& op) override {
        if (op.name == ops::FetchExperts::name) {
            for (const auto& part : static_cast<const ops::FetchExperts*>(op.arguments)->parts) {
                EXPECT_TRUE(is_pinned({part.source.data, part.source.file_bytes()}));
                EXPECT_TRUE(is_pinned(std::as_bytes(std::span(part.source.places, part.source.count))));
            }
        }
        WrappedDevice::run_any(op);
    }

    [[nodiscard]] bool is_pinned(Range range) const {
        return std::ranges::any_of(pinned_, [&](Range pages) { return overlap(pages, range) == std::ssize(range); });
    }
    [[nodiscard]] size_t pinned_bytes() const {
        size_t bytes = 0;
        for (const Range pages : pinned_) bytes += pages.size() == PinnedExperts::headroom ? 0 : pages.size();
        return bytes;
    }
    [[nodiscard]] bool holds_headroom() const {
        return std::ranges::any_of(pinned_, [](Range pages) { return pages.size() == PinnedExperts::headroom; });
    }

private:
    static ptrdiff_t overlap(Range a, Range b) {
        const auto begin = [](Range of) { return reinterpret_cast<intptr_t>(of.data()); };
        return std::min(begin(a) + std::ssize(a), begin(b) + std::ssize(b)) - std::max(begin(a), begin(b));
    }
    [[nodiscard]] bool touches_pinned(Range range) const {
        return std::ranges::any_of(pinned_, [&](Range pages) { return overlap(pages, range) > 0; });
    }
    [[nodiscard]] bool allows(Range pages) const {
        return pages.size() == PinnedExperts::headroom || pinned_bytes() + pages.size() <= limit_;
    }
    std::shared_ptr<void> record(Range pages, std::shared_ptr<void> real) {
        EXPECT_EQ((reinterpret_cast<uintptr_t>(pages.data()) | pages.size()) % 4096, 0U);
        EXPECT_FALSE(touches_pinned(pages));
        const auto entry = pinned_.insert(pinned_.end(), pages);
        return {&*entry, [this, entry, real = std::move(real)](void* /*entry*/) { pinned_.erase(entry); }};
    }
    void before_copying(Range side) override { EXPECT_TRUE(is_pinned(side) || !touches_pinned(side)); }

    size_t limit_;
    std::list<Range> pinned_;
};

using RefusedPin = DeviceTest;

TEST_P(RefusedPin, TheOtherLayersArePinnedAndTheBitsStay) {
    const models::SyntheticOptions model{.layers = 4, .expert_count = 48};
    const models::Capacity sizes{.context = 40, .chunk = 24};
    const Tokens tokens = random_tokens(sizes.context);
    Split split{top_of_each_layer(experts::Hotness(4, 48), 12),
                experts::Holds::Cold,
                36,
                true,
                {4, 48},
                std::chrono::seconds(60),
                fetching_one_in(2)};
    for (std::vector<uint64_t>& counts : split.prior.counts) std::fill(counts.end() - 12, counts.end(), 1000);
    const Outcome want = Rig(model, ops::open_device(device(), 1), sizes).decoded(tokens, 8);

    // Gives the bytes that were pinned.
    const auto run_within = [&](size_t limit, int refused_layers) {
        auto owned = std::make_unique<StingyDriver>(device(), limit);
        const StingyDriver& driver = *owned;
        Rig rig(model, std::move(owned), sizes, second_owner(ops::open_device("cpu", 1), split));
        EXPECT_TRUE(rig.identical(rig.decoded(tokens, 2), want));
        EXPECT_TRUE(rig.identical(rig.prefilled(tokens, 24), want));
        EXPECT_GT(rig.owners().swaps(), 0U);
        EXPECT_EQ(rig.owners().decode_activity().borrowed_routes > 0, refused_layers < 4);
        EXPECT_FALSE(driver.holds_headroom());
        if (refused_layers == 0) {
            EXPECT_EQ(rig.owners().note(), "");
        } else {
            EXPECT_THAT(rig.owners().note(), testing::HasSubstr(fmt::format("of {} of 4 layers", refused_layers)));
            EXPECT_THAT(rig.owners().note(), testing::HasSubstr("GB/s"));
        }
        return driver.pinned_bytes();
    };
    // One byte less than the last run took costs one more layer.
    size_t limit = SIZE_MAX;
    for (int refused_layers = 0; refused_layers <= 4; ++refused_layers) limit = run_within(limit, refused_layers) - 1;
    EXPECT_THAT([&] { run_within(limit, 4); }, testing::ThrowsMessage<RunError>(testing::HasSubstr("cannot pin")));
}

ON_EACH_DEVICE(RefusedPin);

TEST(RefusedPinOfAMapping, KeepsTheLayersThatArePinnedWhole) {
    const engine::ModelFile file("mini");
    const experts::Workload workload = models::workload_of(*file.contents().architecture, {.context = 16});
    size_t limit = SIZE_MAX;
    int refused = 0;
    for (size_t runs = workload.mapped_pages().size() + 1; runs > 0; --runs) {
        StingyDriver driver("cpu", limit);
        PinnedExperts pinned;
        pinned.pin_mapping(driver, workload);
        for (int layer = 0; layer < std::ssize(workload.layers); ++layer)
            EXPECT_EQ(pinned.has(layer), std::ranges::all_of(workload.layers[layer].parts, [&](const auto* part) {
                          return driver.is_pinned({part->mapped, part->bytes});
                      }));
        refused = pinned.refused_layers();
        EXPECT_EQ(refused == 0, limit == SIZE_MAX);
        limit = driver.pinned_bytes() - 1;
    }
    EXPECT_EQ(refused, std::ssize(workload.layers));
}

}  // namespace
}  // namespace tandem::test
