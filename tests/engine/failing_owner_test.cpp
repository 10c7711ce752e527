// A second owner that dies or stalls gives an error, never a hang.
#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "engine/rig.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/host/host_backend.h"
#include "ops/core/operations.h"

namespace tandem::test {
namespace {

using namespace ops;
using testing::HasSubstr;
using testing::ThrowsMessage;

// The CPU as a second owner, which calls `before_work` each time that it runs experts.
class FaultyOwner final : public HostBackend {
public:
    std::function<void()> before_work = [] {};

    void run_any(const AnyOperation& op) override {
        if (op.name == RunExperts::name) before_work();
        cpu_->run_any(op);
    }
    [[nodiscard]] DeviceInfo info() const override { return cpu_->info(); }
    double measure_read_rate() override { return cpu_->measure_read_rate(); }
    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, Use use) const override {
        return cpu_->stored_bytes(tensor, use);
    }
    void load(std::span<const WeightLoad> weights, const Progress& progress) override { cpu_->load(weights, progress); }
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, Use use) const override {
        return cpu_->forms_for(type, use);
    }
    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override { return cpu_->scratch_bytes(limits); }
    void prepare(const Limits& limits) override { cpu_->prepare(limits); }

private:
    std::unique_ptr<Backend> cpu_ = open_device("cpu", 1);
};

class FailingOwner : public DeviceTest {
protected:
    // With no hot expert and no transit slot, every route goes to the second owner.
    Rig make_rig(const std::shared_ptr<FaultyOwner>& owner) const {
        const experts::Assignment assignment{experts::HotSets(4),           experts::PeerHolds::Cold, 0, false, {4, 16},
                                             std::chrono::milliseconds(400)};
        return {small_model,
                open_device(device(), 1),
                {.context = 16, .chunk = 16},
                models::SecondOwner{owner, assignment}};
    }
    void step(Rig& rig, bool decodes) const { decodes ? rig.decoded(tokens, 4) : rig.prefilled(tokens, 4); }

    const Tokens tokens = random_tokens(4);
};

TEST_P(FailingOwner, ItsErrorIsReportedNowAndLater) {
    for (const bool decodes : {true, false}) {
        const auto owner = std::make_shared<FaultyOwner>();
        Rig rig = make_rig(owner);
        owner->before_work = [calls = 0]() mutable {
            if (++calls == 2) fail("the device fell off the bus");
        };
        for (int attempt = 0; attempt < 2; ++attempt)
            EXPECT_THAT([&] { step(rig, decodes); }, ThrowsMessage<RunError>(HasSubstr("fell off the bus")));
    }
}

TEST_P(FailingOwner, AStallIsAnErrorAndTheModelCanBeUnloaded) {
    for (const bool decodes : {true, false}) {
        const auto owner = std::make_shared<FaultyOwner>();
        const auto released = std::make_shared<std::atomic<bool>>(false);
        {
            Rig rig = make_rig(owner);
            owner->before_work = [released] { released->wait(false); };
            EXPECT_THAT([&] { step(rig, decodes); }, ThrowsMessage<RunError>(HasSubstr("second owner")));
        }
        // It wakes to find the model gone, and then lets go of its own part.
        *released = true;
        released->notify_all();
        while (owner.use_count() > 1) std::this_thread::yield();
    }
}

ON_EACH_DEVICE(FailingOwner);

}  // namespace
}  // namespace tandem::test
