// A GPU that gives up waiting for the second owner runs on with wrong values. The step is then repeated, once.
#include <gmock/gmock.h>

#include "engine/rig.h"
#include "engine/wrapped_device.h"
#include "ops/backends/devices/devices.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::test {
namespace {

// Makes the CPU do as a GPU's kernels must, which cannot throw.
class RunsOn final : public WrappedDevice {
public:
    using WrappedDevice::WrappedDevice;

    void run_any(const ops::AnyOperation& op) override {
        try {
            WrappedDevice::run_any(op);
        } catch (const ops::AbandonedWait&) {  // the flag shows it
        }
    }
};

// Answers only the first layer of some steps, and raises the flag as main does when its patience ends.
class LateCpu final : public WrappedDevice {
public:
    LateCpu() : WrappedDevice(ops::open_device("cpu", 1)) {}

    void replay(int key, const std::function<void()>& operations) override {
        steps += int(key > 0);  // the drafter's layers have a graph of their own
        waits_ = 0;
        WrappedDevice::replay(key, operations);
    }
    void run_any(const ops::AnyOperation& op) override {
        if (op.name == ops::Await::name && ++waits_ == 2 && is_late(steps)) {
            ops::raise_flag(*static_cast<const ops::Await*>(op.arguments)->broken);
            throw ops::AbandonedWait();
        }
        WrappedDevice::run_any(op);
    }

    std::function<bool(int step)> is_late;
    int steps = 0;

private:
    int waits_ = 0;
};

class RepeatedStep : public DeviceTest {
protected:
    [[nodiscard]] Rig rig_with(const models::SyntheticOptions& model, bool drafter) const {
        const int layers = drafter ? 7 : 4;
        const Split split{experts::HotSets(layers), experts::Holds::Cold, 0, false, {layers, 16},
                          std::chrono::seconds(60)};
        return {model, std::make_unique<RunsOn>(ops::open_device(device(), 1)), sizes, second_owner(late, split),
                drafter};
    }

    const models::Capacity sizes{.context = 24, .chunk = 24};
    const Tokens tokens = random_tokens(24);
    const std::shared_ptr<LateCpu> late = std::make_shared<LateCpu>();
};

TEST_P(RepeatedStep, LeavesTheSameLogitsAndState) {
    const models::SyntheticOptions granite{.preset = "granite-tiny", .layers = 4, .expert_count = 16};
    late->is_late = [](int step) { return step % 2 == 1; };
    for (const auto& [model, drafts] : {std::pair(small_model, false), {small_model, true}, {granite, false}}) {
        const auto in_steps_of_three = [&, drafts = drafts](Rig& rig) {
            Track track = rig.start();
            while (track.sequence->length() < sizes.context)
                rig.decode({&track}, {next_tokens(track, tokens, 3)}, drafts && track.sequence->length() % 2 == 0);
            return Rig::finish(std::move(track));
        };
        Rig alone(model, ops::open_device(device(), 1), sizes, {}, drafts), rig = rig_with(model, drafts);
        late->steps = 0;
        EXPECT_TRUE(rig.identical(in_steps_of_three(rig), in_steps_of_three(alone))) << model.preset << drafts;
        EXPECT_EQ(late->steps, 2 * sizes.context / 3);
    }
}

TEST_P(RepeatedStep, ASecondDelayIsAnError) {
    late->is_late = [](int /*step*/) { return true; };
    Rig rig = rig_with(small_model, false);
    EXPECT_THAT([&] { rig.decoded(tokens); }, testing::ThrowsMessage<RunError>(testing::HasSubstr("too late, twice")));
    EXPECT_EQ(late->steps, 2);
}

ON_EACH_DEVICE(RepeatedStep);

}  // namespace
}  // namespace tandem::test
