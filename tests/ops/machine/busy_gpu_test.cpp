// Which GPUs get a context, and what becomes of one that cannot be opened. A fake module stands in for the driver.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include "base/error.h"
#include "engine/internals.h"
#include "engine/wrapped_device.h"
#include "ops/backends/devices/choice.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using testing::ElementsAre;

struct Card {
    uint64_t free_gib;
    bool busy = false;
    int openings = 0;
    bool has_context = false;
};

std::vector<Card> cards;

ops::DeviceInfo card_info(int index) {
    return {fmt::format("cuda:{}", index), "a card", uint64_t{96} << 30, 0, "sm_99"};
}

class FakeGpu final : public WrappedDevice {
public:
    explicit FakeGpu(int index) : WrappedDevice(ops::open_device("cpu", 1)), index_(index) {
        if (cards.at(index).busy) fail("it is busy");
        ++cards[index].openings;
    }

    [[nodiscard]] ops::DeviceInfo info() const override {
        ops::DeviceInfo info = card_info(index_);
        info.free_bytes = cards[index_].free_gib << 30;
        return info;
    }
    double measure_read_rate() override { return 1e12; }

private:
    int index_;
};

const ops::GpuModule* fake_modules(std::string_view file_name) {
    static const ops::GpuModule module{
        0,
        [] {
            std::vector<ops::DeviceInfo> infos;
            for (int index = 0; index < std::ssize(cards); ++index) infos.push_back(card_info(index));
            return infos;
        },
        [](int index, const ops::GpuOptions& /*options*/) -> std::unique_ptr<ops::Backend> {
            auto gpu = std::make_unique<FakeGpu>(index);
            cards[index].has_context = true;
            return gpu;
        },
        [](int index, const std::function<void(ops::Backend&)>& use) {
            FakeGpu gpu(index);
            use(gpu);
        }};
    return file_name == "libtandem_cuda.so" ? &module : nullptr;
}

ops::Machine machine_with(std::vector<Card> installed) {
    cards = std::move(installed);
    return ops::Machine(ops::GpuOptions(), fake_modules);
}

std::vector<std::string> notes_of_a_plan(const ops::Machine& machine, const std::string& main) {
    const engine::ModelFile file("synthetic:tiny");
    std::optional<engine::PlannedOwners> second;
    return engine::make_plan({file, *file.contents().architecture, {}, machine, machine.open(main, 1)}, second).notes;
}

TEST(BusyGpu, AutoSkipsItWithANoteAndLeavesAContextOnlyOnItsChoice) {
    const ops::Machine machine = machine_with({{90, true}, {40}, {60}});
    const std::string main = choose_main(machine, {1, 1});
    EXPECT_EQ(main, "cuda:2");
    EXPECT_THAT(notes_of_a_plan(machine, main), ElementsAre("cuda:0 (a card) is skipped: it is busy"));
    EXPECT_FALSE(cards[1].has_context);
    EXPECT_TRUE(cards[2].has_context);
}

TEST(BusyGpu, WithNoOtherTheCpuIsChosen) {
    const ops::Machine machine = machine_with({{90, true}});
    EXPECT_EQ(choose_main(machine, {1, 1}), "cpu");
    EXPECT_THAT(notes_of_a_plan(machine, "cpu"),
                ElementsAre("cuda:0 (a card) is skipped: it is busy", "no GPU is in use: none can be opened"));
}

TEST(BusyGpu, NamingItIsRefusedAndNamingAnotherTouchesNoOther) {
    const ops::Machine machine = machine_with({{90, true}, {40}, {60}});
    EXPECT_EQ(refusal([&] { return machine.open("cuda:0"); }), "the device cuda:0 is not available: it is busy");
    EXPECT_EQ(machine.open("cuda").spec().info().id, "cuda:1");
    EXPECT_EQ(ops::present_gpus(fake_modules).size(), 3U);
    EXPECT_EQ(cards[1].openings, 1);
    EXPECT_EQ(cards[2].openings, 0);
    EXPECT_TRUE(machine.skipped().empty());
}

TEST(GpuModuleOfAnotherBuild, IsRefused) {
    const std::filesystem::path module = FOREIGN_MODULE;
    EXPECT_THAT([&] { ops::load_gpu_module(module.filename().string(), module.parent_path()); },
                testing::ThrowsMessage<RunError>(testing::HasSubstr("belongs to another build")));
}

// It needs a process that has not opened the GPU, which is how CTest runs each test.
TEST(CudaContexts, OnlyOpeningLeavesOne) {
    const std::vector<ops::DeviceInfo> gpus = ops::present_gpus();
    if (gpus.empty() || gpus.front().id != "cuda:0") GTEST_SKIP() << "needs a CUDA GPU";
    const auto get_state = reinterpret_cast<int (*)(int, unsigned*, int*)>(
        dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuDevicePrimaryCtxGetState"));
    const auto has_context = [&] {
        unsigned flags = 0;
        int active = 0;
        EXPECT_EQ(get_state(0, &flags, &active), 0);
        return active != 0;
    };
    if (testing::UnitTest::GetInstance()->test_to_run_count() > 1 && has_context())
        GTEST_SKIP() << "an earlier test has opened the GPU";
    EXPECT_FALSE(has_context());
    EXPECT_GT(ops::read_rate_of("cuda:0"), 0);
    EXPECT_FALSE(has_context());

    const std::unique_ptr<ops::Backend> gpu = ops::open_gpu("cuda:0");
    const ops::Memory memory = gpu->allocate(sizeof(int));
    int value = 7;
    gpu->upload(memory.get(), &value, sizeof value);
    EXPECT_GT(ops::read_rate_of("cuda:0"), 0);
    EXPECT_TRUE(has_context());
    gpu->download(&(value = 0), memory.get(), sizeof value);
    EXPECT_EQ(value, 7);
}

}  // namespace
}  // namespace tandem::test
