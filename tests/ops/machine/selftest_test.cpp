// The self-test finds a device's faults, and tile choices are none.
#include "ops/selftest/selftest.h"

#include <gmock/gmock.h>

#include <climits>

#include "base/error.h"
#include "engine/devices.h"
#include "engine/internals.h"
#include "engine/wrapped_device.h"
#include "ops/backends/cpu/cpu.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/host/host_backend.h"
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"
#include "ops/selftest/cases.h"
#include "ops/selftest/conformance.h"
#include "ops/tuning/tuning_table.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using namespace ops;
using enum gguf::TensorType;

// The CPU, posing as a GPU on which one operation does nothing.
class FaultyDevice final : public HostBackend {
public:
    explicit FaultyDevice(std::string broken) : broken_(std::move(broken)) {}

    [[nodiscard]] DeviceInfo info() const override { return {"hip:7", "a faulty GPU"}; }
    [[nodiscard]] bool is_host() const override { return false; }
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

    void run_any(const AnyOperation& op) override {
        if (op.name != broken_) cpu_->run_any(op);
    }

private:
    std::string broken_;
    std::unique_ptr<Backend> cpu_ = cpu::make_backend({1, std::nullopt});
};

std::string refusal_at_start(const char* model, const char* broken) {
    const engine::ModelFile file(model);
    FaultyDevice device(broken);
    return refusal([&] { EXPECT_EQ(engine::test_at_start(device, *file.contents().architecture), std::nullopt); });
}

void expect_refused_at_start(const char* model, std::initializer_list<const char*> operations) {
    for (const char* broken : operations)
        EXPECT_THAT(refusal_at_start(model, broken),
                    testing::AllOf(testing::StartsWith("hip:7 (a faulty GPU) fails its self-test"),
                                   testing::HasSubstr(broken), testing::Not(testing::HasSubstr("\n"))));
}

// A device that has passed is not tested again, so the passes come last.
TEST(SelfTest, AGpuIsRefusedOnlyForTheFamiliesThatTheModelUses) {
    expect_refused_at_start("synthetic:tiny", {"multiply", "run_experts", "mix_streams", "store_keys", "select_keys",
                                               "attend", "route", "sample", "fetch_experts", "copy_rows", "raise"});
    EXPECT_EQ(refusal_at_start("synthetic:tiny", "gqa attend"), "");
    expect_refused_at_start("synthetic:granite-tiny", {"multiply", "add_norm", "gqa append_kv", "gqa attend"});
    EXPECT_EQ(refusal_at_start("synthetic:granite-tiny", "mix_streams"), "");
}

// The CPU, posing as a GPU whose graphs lose one write, or cannot be built, if they have more than so many nodes.
class FaultyGraphs final : public WrappedDevice {
public:
    enum class Fault { StaleRead, NoCapture };

    FaultyGraphs(std::string id, Fault fault, int sound_nodes)
        : WrappedDevice(open_device("cpu", 1)), id_(std::move(id)), fault_(fault), sound_nodes_(sound_nodes) {}

    [[nodiscard]] DeviceInfo info() const override { return {id_, "a faulty driver"}; }
    [[nodiscard]] bool is_host() const override { return false; }
    [[nodiscard]] bool captures_graphs() const override { return captures_; }
    void stop_capturing() override { captures_ = false; }

    void replay(int /*key*/, const std::function<void()>& operations) override {
        if (captures_) node_ = 0;
        operations();
        node_.reset();
    }
    void run_any(const AnyOperation& op) override {
        if (!node_ || (*node_)++ != sound_nodes_) return WrappedDevice::run_any(op);
        if (fault_ == Fault::NoCapture) {
            node_.reset();
            fail("HIP failed to build a step's graph");
        }
        AddNorm unseen = *static_cast<const AddNorm*>(op.arguments);
        std::vector<float> lost(size_t(unseen.rows) * unseen.out.width);
        unseen.out.values = lost.data();
        run(unseen);
    }

private:
    std::string id_;
    Fault fault_;
    int sound_nodes_;
    bool captures_ = true;
    std::optional<int> node_;
};

TEST(SelfTest, AGpuWhoseLongGraphsAreFaultyRunsWithoutThem) {
    using enum FaultyGraphs::Fault;
    const engine::ModelFile file("synthetic:granite-tiny");
    const auto expect_fallback = [&](const std::string& id, FaultyGraphs::Fault fault, int sound_nodes) {
        FaultyGraphs device(id, fault, sound_nodes);
        EXPECT_THAT(engine::test_at_start(device, *file.contents().architecture).value_or(""),
                    testing::AllOf(testing::StartsWith(id + " (a faulty driver) fails the self-test of graphs"),
                                   testing::EndsWith("--no-graphs"), testing::Not(testing::HasSubstr("\n"))));
        EXPECT_FALSE(device.captures_graphs());
    };
    expect_fallback("hip:1", StaleRead, 200);
    expect_fallback("hip:2", StaleRead, 1000);
    expect_fallback("hip:3", NoCapture, 200);
    // A GPU is tested once in a process, and the result holds when it is opened again.
    expect_fallback("hip:1", StaleRead, INT_MAX);

    FaultyGraphs sound("hip:4", StaleRead, INT_MAX);
    EXPECT_EQ(engine::test_at_start(sound, *file.contents().architecture), std::nullopt);
    EXPECT_TRUE(sound.captures_graphs());
}

TEST(SelfTest, TheReportNamesWhatFails) {
    FaultyDevice device("append_kv");
    std::vector<std::string> failed;
    selftest::run_all(device, [&](const selftest::Outcome& outcome) {
        EXPECT_GT(outcome.cases, 0) << outcome.name;
        if (!outcome.faults.empty()) failed.push_back(outcome.name);
    });
    EXPECT_THAT(failed, testing::UnorderedElementsAre("store_keys, append_kv", "attend", "pool_rows, store_index_keys",
                                                      "attend of V4.1"));
}

TEST(CudaTuning, NoTileChoiceChangesABit) {
    using namespace selftest;
    const DeviceList list = list_devices();
    if (list.devices.size() == 1) GTEST_SKIP() << "needs a GPU: " << list.without_gpu;
    const std::unique_ptr<Backend> gpu = open_device("auto");
    gpu->prepare(case_limits);
    const Products products(70, 4096, {{Q8_0, 77}, {F16, 40}, {Q4_K, 33}});
    const Experts experts({70, IQ2_XXS, IQ2_XXS, Q2_K, 16, 3, 2048, 1024});
    for (const Case& test : {products.test(), experts.test(), attend_case({64, 128, 4, {{3000, 3070}}, 512}),
                             select_case({64, 512, {{5000, 5070}}}), mix_case({70, 4096, 6})}) {
        Staged staged(test, *gpu, [](const std::string& fault) { ADD_FAILURE() << fault; });
        gpu->choose_tiles({});
        const Planes want = staged.run();
        for (const ops::Knob& knob : ops::knobs()) {
            for (const int value : knob.values) {
                TileChoices tiles;
                tiles.*knob.member = value;
                gpu->choose_tiles(tiles);
                for (const int rows : {5, 12, 40})
                    staged.compare(fmt::format("{} {}", knob.name, value), staged.run({rows, rows}), want);
            }
        }
    }
}

}  // namespace
}  // namespace tandem::test
