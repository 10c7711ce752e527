// What a back end does besides computing: finding it, memory, loading, replay, marks and refusals.
#include <algorithm>

#include "ops/arena.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/devices/loader.h"
#include "ops/harness/operation.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using namespace ops;

testing::AssertionResult mentions(const std::string& message, const std::string& words) {
    if (message.find(words) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "'" << message << "' lacks '" << words << "'";
}

std::string refusal_of_device(const char* id) {
    return refusal([&] { open_device(id, 1); });
}

TEST(Devices, TheListEndsWithTheCpuAndExplainsAMissingGpu) {
    const DeviceList list = list_devices();
    EXPECT_EQ(list.devices.back().id, "cpu");
    EXPECT_EQ(list.without_gpu.empty(), list.devices.size() > 1);
    EXPECT_EQ(open_device("cpu", 1)->info().id, "cpu");
    EXPECT_EQ(open_device("auto", 1)->info().id == "cpu", list.devices.size() == 1);
}

TEST(Devices, ANamedDeviceIsNeverReplaced) {
    for (const char* id : {"cuda:999", "hip:999", "sm_10", "gfx803"})
        EXPECT_TRUE(mentions(refusal_of_device(id), id + std::string(" is not available: ")));
    for (const char* id :
         {"", "gpu", "cpu:0", "cuda:", "cuda0", "cuda:-1", "cuda:0x", "cuda:99999999999", "gfx", "sm_x"})
        EXPECT_TRUE(mentions(refusal_of_device(id), "unknown device")) << id;
}

TEST(Devices, AGpuIsNamedByItsIdKindOrArchitecture) {
    const DeviceInfo strix{.id = "hip:1", .name = "", .architecture = "gfx1151"};
    for (const char* id : {"hip:1", "hip:01", "hip", "gfx1151"}) EXPECT_TRUE(names(id, strix)) << id;
    for (const char* id : {"hip:0", "cuda:1", "cuda", "gfx1201", "cpu"}) EXPECT_FALSE(names(id, strix)) << id;
}

TEST(Devices, AnAbsentOrBrokenModuleGivesItsReason) {
    const TemporaryFolder install;
    std::filesystem::create_directories(install / "bin");
    std::filesystem::create_directories(install / "lib/tandem");
    const auto reason = [&]() -> std::string {
        try {
            load_gpu_module("module.so", install / "bin");
        } catch (const RunError& error) {
            return error.what();
        }
        return "";
    };
    EXPECT_TRUE(mentions(reason(), "module.so is not beside the program"));
    write_file(install / "lib/tandem/module.so", "not a library");
    EXPECT_TRUE(mentions(reason(), "cannot load the GPU module"));
    EXPECT_TRUE(mentions(reason(), "lib/tandem/module.so"));
    write_file(install / "bin/module.so", "not a library");
    EXPECT_TRUE(mentions(reason(), "bin/module.so"));
}

TEST_P(Operation, MemoryIsAlignedAndKeepsAnyBytes) {
    const Memory memory = device().allocate(1001);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % 256, 0U);
    std::string text = "any offset, any length";
    device().upload(memory.get() + 3, text.data(), text.size());
    text.assign(text.size(), '?');
    device().download(text.data(), memory.get() + 7, 6);
    EXPECT_EQ(text.substr(0, 7), "offset?");
}

// Together they are several times the ring through which an integrated GPU's uploads go, and none waits for another.
TEST_P(Operation, UploadsKeepTheirOrderWithOperations) {
    constexpr int width = 4096, count = 200;
    constexpr size_t bytes = width * sizeof(float);
    device().prepare(test_limits);
    const Memory input = device().allocate(bytes), outputs = device().allocate(count * bytes);
    Arena arena(outputs.get());
    const Activations out = arena.take_activations(count, width, floats);
    Floats values, want;
    for (int i = 0; i < count; ++i) {
        values.assign(width, float(i));
        want.insert(want.end(), values.begin(), values.end());
        device().upload(input.get(), values.data(), bytes);
        device().run(Quantise{1, {reinterpret_cast<float*>(input.get()), width}, nullptr, 0, out.from_row(i)});
    }
    values.resize(want.size());
    device().download(values.data(), out.values, count * bytes);
    EXPECT_EQ(values, want);
}

TEST_P(Operation, LoadReportsProgressAndStopsWhenItThrows) {
    Random random(1);
    const gguf::Tensor tensor = random_weights(random, TensorType::Q8_0, 512, 100).tensor();
    const size_t bytes = round_up<size_t>(device().stored_bytes(tensor, Use::Product), 256);
    const Memory memory = device().allocate(2 * bytes);
    const WeightLoad loads[] = {{&tensor, Use::Product, memory.get()}, {&tensor, Use::Product, memory.get() + bytes}};

    struct Stop {};
    EXPECT_THROW(device().load(loads, [](uint64_t, uint64_t) { throw Stop(); }), Stop);
    std::vector<uint64_t> reports;
    uint64_t last_total = 0;
    device().load(loads, [&](uint64_t done, uint64_t total) {
        reports.push_back(done);
        last_total = total;
    });
    ASSERT_FALSE(reports.empty());
    EXPECT_TRUE(std::is_sorted(reports.begin(), reports.end()));
    EXPECT_EQ(reports.back(), last_total);
    EXPECT_GT(last_total, 0U);
}

TEST_P(Operation, ReplayReadsTheMemoryOfEachTime) {
    constexpr int width = 256;
    constexpr size_t bytes = width * sizeof(float);
    const Memory memory = device().allocate(4096);
    Arena arena(memory.get());
    const FloatRows input = arena.take_rows(1, width);
    const Activations out = arena.take_activations(1, width, floats);
    int calls = 0;
    const auto expect_copies = [&](float value) {
        Floats values(width, value);
        device().upload(input.data, values.data(), bytes);
        device().replay(1, [&] {
            ++calls;
            device().run(Quantise{1, input, nullptr, 0, out});
        });
        Floats copied(width);
        device().download(copied.data(), out.values, bytes);
        EXPECT_EQ(copied, values);
    };
    device().prepare(test_limits);
    for (const float value : {1.0F, 2.0F, 3.0F}) expect_copies(value);
    EXPECT_EQ(calls, device().captures_graphs() ? 1 : 3);
    device().prepare(test_limits);
    expect_copies(4);
    EXPECT_EQ(calls, device().captures_graphs() ? 2 : 4);
}

TEST_P(Operation, MarksAscendFromZero) {
    for (int index = 0; index < 3; ++index) device().mark(index);
    const std::vector<double> seconds = device().marks(3);
    ASSERT_EQ(seconds.size(), 3U);
    EXPECT_EQ(seconds[0], 0);
    EXPECT_TRUE(std::is_sorted(seconds.begin(), seconds.end()));
}

Activations of_width(int width) { return Arena().take_activations(0, width, 0); }

// A refusal comes before any work, so these operations have no memory behind them.
TEST_P(Operation, RefusesBadStridesByName) {
    Backend& ops = device();
    const Activations out = of_width(256);
    const FloatRows good{nullptr, 4096};
    const Memory memory = ops.allocate(256);
    const FloatRows misaligned{reinterpret_cast<float*>(memory.get() + 4), 4096};
    for (const FloatRows& bad : {FloatRows{nullptr, 4}, FloatRows{nullptr, 4098}, misaligned}) {
        const auto expect_refused = [&](const char* name, const std::function<void()>& action) {
            EXPECT_TRUE(mentions(refusal(action), fmt::format("{}: a row stride of {}", name, bad.stride)));
        };
        const Product product{{nullptr, TensorType::F32, 256, 16}, bad};
        expect_refused("multiply", [&] { ops.run(Multiply{1, out, {&product, 1}}); });
        expect_refused("quantise", [&] { ops.run(Quantise{1, bad, nullptr, 0, out}); });
        expect_refused("activate", [&] { ops.run(Activate{1, good, bad, 1, out}); });
        expect_refused("route", [&] { ops.run(Route{{}, bad, 16, 2, nullptr, nullptr, 1, true, nullptr, nullptr}); });
        expect_refused("sample", [&] { ops.run(Sample{{}, bad, 100, nullptr, nullptr}); });
    }
}

TEST_P(Operation, RefusesBadShapesByName) {
    Backend& ops = device();
    const FloatRows rows{nullptr, 16384};
    const auto expect_refused = [](const char* words, const std::function<void()>& action) {
        EXPECT_TRUE(mentions(refusal(action), words));
    };
    const auto multiply = [&](int width, int inputs, int outputs, int groups, size_t count = 1) {
        const std::vector<Product> products(count,
                                            {{nullptr, TensorType::Q8_0, inputs, outputs, 1, "w"}, rows, groups});
        ops.run(Multiply{1, of_width(width), products});
    };
    expect_refused("multiply: a width of 96", [&] { multiply(96, 96, 16, 1); });
    expect_refused("multiply: w reads 256 values", [&] { multiply(512, 256, 16, 1); });
    expect_refused("multiply: w has 48 rows in 2 groups", [&] { multiply(512, 256, 48, 2); });
    expect_refused("multiply: a matrix count of 9", [&] { multiply(256, 256, 16, 1, 9); });
    expect_refused("multiply: the input is not in the form that Q8_0", [&] { multiply(256, 256, 16, 1); });

    const Matrix square{nullptr, TensorType::Q4_K, 256, 256, 2};
    const Matrix tall{nullptr, TensorType::Q4_K, 256, 512, 2};
    const auto run_experts = [&](const Matrix& up, int used) {
        ops.run(RunExperts{1, of_width(256), nullptr, used, square, up, square, 1, nullptr});
    };
    expect_refused("run_experts: the shapes", [&] { run_experts(tall, 1); });
    expect_refused("run_experts: a route count of 9", [&] { run_experts(square, 9); });
    expect_refused("run_experts: the input is not in the form that Q4_K", [&] { run_experts(square, 1); });

    expect_refused("quantise: a width of 100", [&] { ops.run(Quantise{1, rows, nullptr, 0, of_width(100)}); });
    expect_refused("activate: a width of 100", [&] { ops.run(Activate{1, rows, rows, 1, of_width(100)}); });
    expect_refused("route: a route count of 5", [&] {
        ops.run(Route{{}, rows, 4, 5, nullptr, nullptr, 1, true, nullptr, nullptr});
    });
    expect_refused("sample: a row count of 65", [&] {
        ops.run(Sample{{nullptr, 65, 1}, rows, 100, nullptr, nullptr});
    });
}

TEST_P(Operation, RefusesWeightsAndLimitsBeforeAllocating) {
    Random random(1);
    const gguf::Tensor narrow = random_weights(random, TensorType::Q8_0, 96, 4).tensor();
    EXPECT_TRUE(mentions(refusal([&] { return device().stored_bytes(narrow, Use::Product); }), "rows of 96 weights"));
    ops::Limits limits = test_limits;
    limits.experts = 5000;
    EXPECT_TRUE(mentions(refusal([&] { return device().scratch_bytes(limits); }), "an expert count of 5000"));
    EXPECT_TRUE(mentions(refusal([&] { device().prepare(limits); }), "an expert count of 5000"));
    device().prepare(test_limits);
}

}  // namespace
}  // namespace tandem::test
