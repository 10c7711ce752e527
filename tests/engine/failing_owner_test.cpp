// A second owner that dies or stalls gives an error, never a hang.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "engine/altered_cpu.h"
#include "engine/rig.h"
#include "ops/core/operations.h"

namespace tandem::test {
namespace {

using namespace ops;
using testing::HasSubstr;
using testing::ThrowsMessage;

void on_experts(AlteredCpu& owner, std::function<void()> fault) {
    owner.after_operation = [fault = std::move(fault)](const AnyOperation& op) {
        if (op.name == RunExperts::name) fault();
    };
}

class FailingOwner : public DeviceTest {
protected:
    // With no hot expert and no transit slot, every route goes to the second owner.
    Rig make_rig(const std::shared_ptr<AlteredCpu>& owner) const {
        const Split split{experts::HotSets(4), experts::Holds::Cold, 0, false, {4, 16}, std::chrono::milliseconds(400)};
        return {small_model, open_device(device(), 1), {.context = 16, .chunk = 16}, second_owner(owner, split)};
    }
    void step(Rig& rig, bool decodes) const { decodes ? rig.decoded(tokens, 4) : rig.prefilled(tokens, 4); }

    const Tokens tokens = random_tokens(4);
};

TEST_P(FailingOwner, ItsErrorIsReportedNowAndLater) {
    for (const bool decodes : {true, false}) {
        const auto owner = std::make_shared<AlteredCpu>();
        Rig rig = make_rig(owner);
        on_experts(*owner, [calls = 0]() mutable {
            if (++calls == 2) fail("the device fell off the bus");
        });
        for (int attempt = 0; attempt < 2; ++attempt)
            EXPECT_THAT([&] { step(rig, decodes); }, ThrowsMessage<RunError>(HasSubstr("fell off the bus")));
    }
}

TEST_P(FailingOwner, AStallIsAnErrorAndTheModelCanBeUnloaded) {
    for (const bool decodes : {true, false}) {
        const auto owner = std::make_shared<AlteredCpu>();
        const auto released = std::make_shared<std::atomic<bool>>(false);
        {
            Rig rig = make_rig(owner);
            on_experts(*owner, [released] { released->wait(false); });
            EXPECT_THAT([&] { step(rig, decodes); }, ThrowsMessage<RunError>(HasSubstr("second owner")));
        }
        // It wakes to find the model gone, and then lets go of its own part.
        *released = true;
        released->notify_all();
        while (owner.use_count() > 1) std::this_thread::yield();
    }
}

ON_EACH_DEVICE(FailingOwner);

TEST(Dispatching, CarriesEveryFormOfTheActivations) {
    auto main = std::make_unique<AlteredCpu>();
    const auto owner = std::make_shared<AlteredCpu>();
    main->extra_expert_forms = owner->extra_expert_forms = floats | halves | bfloats | int8_by_32 | int8_by_256;
    const Split split{experts::HotSets(4), experts::Holds::Cold, 0, false, {4, 16}};
    Rig alone(small_model, open_device("cpu", 1), {.context = 16});
    Rig divided(small_model, std::move(main), {.context = 16}, second_owner(owner, split));
    EXPECT_TRUE(alone.identical(divided.decoded(random_tokens(4), 4), alone.decoded(random_tokens(4), 4)));
}

}  // namespace
}  // namespace tandem::test
