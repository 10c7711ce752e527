#include "ops/harness/operation.h"

#include <map>
#include <optional>

#include "ops/backends/cpu/cpu.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/reference/reference.h"
#include "ops/selftest/conformance.h"

namespace tandem::test {
namespace {

using namespace ops;

// Odd, so that work does not divide evenly.
constexpr int cpu_threads = 3;

Backend& opened_once(const std::string& name, const std::function<std::unique_ptr<Backend>()>& open) {
    // Never destroyed: at exit, a GPU's driver may be gone before its back end.
    static auto& devices = *new std::map<std::string, std::unique_ptr<Backend>>;
    if (!devices.contains(name)) {
        std::unique_ptr<Backend> device = open();
        device->prepare(test_limits);
        devices[name] = std::move(device);
    }
    return *devices[name];
}

Backend& reference_device() {
    return opened_once("reference", [] { return ops::reference::make_backend({}); });
}

Backend& one_cpu_thread() {
    // Its read pattern is not that of the other devices, so both are tested on any processor.
    return opened_once("one thread", [] { return cpu::make_backend({1, {}, {}, cpu::ReadPattern::OneStream}); });
}

std::string test_name(cpu::InstructionSet instruction_set) {
    std::string name = cpu::name_of(instruction_set);
    std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
    return name;
}

std::vector<std::string> instruction_set_names() {
    std::vector<std::string> names;
    for (const auto instruction_set : cpu::supported_instruction_sets()) names.push_back(test_name(instruction_set));
    return names;
}

void add_failure(const std::string& fault) { ADD_FAILURE() << fault; }

Planes results_on(Backend& device, const Case& test, std::optional<unsigned> forms = std::nullopt) {
    return Staged(test, device, add_failure, forms).run();
}

}  // namespace

void Operation::SetUp() {
    if (on_gpu()) {
        static const DeviceList list = list_devices();
        if (!list.devices.front().id.starts_with("cuda")) GTEST_SKIP() << "needs a CUDA GPU: " << list.without_gpu;
        device_ = &opened_once(GetParam(), [] { return open_device("cuda"); });
    }
    for (const auto instruction_set : cpu::supported_instruction_sets())
        if (test_name(instruction_set) == GetParam())
            device_ = &opened_once(GetParam(), [&] {
                return cpu::make_backend({cpu_threads, instruction_set, {}, cpu::ReadPattern::SeveralStreams});
            });
}

bool Operation::is_quick() {
#ifdef __SANITIZE_ADDRESS__
    return false;
#else
    return GetParam() != test_name(cpu::InstructionSet::Portable);
#endif
}

Planes Operation::results_of(const Case& test) { return results_on(device(), test); }

void Operation::expect_like_reference(const Case& test, const Tolerance& tolerance) {
    Staged staged(test, device(), add_failure);
    const Planes got = staged.run();
    staged.compare("against the reference", got, results_on(reference_device(), test), tolerance);
    if (!on_gpu()) staged.compare("against one CPU thread", got, results_on(one_cpu_thread(), test));
}

void Operation::expect_bits(const Case& test, const Planes& want) {
    Staged staged(test, device(), add_failure);
    staged.compare("against the exact result", staged.run(), want);
}

void Operation::expect_bits_of_one_cpu_thread(const Case& test) {
    Staged staged(test, device(), add_failure);
    staged.compare("against one CPU thread", staged.run(), results_on(one_cpu_thread(), test));
}

void Operation::expect_batching_changes_nothing(const Case& test) {
    Staged staged(test, device(), add_failure);
    const Planes want = staged.run({test.rows, 1});
    const auto expect_same = [&](Batching batching) {
        const std::string against =
            fmt::format("{} rows in calls of {} against one at a time", batching.rows, batching.rows_per_call);
        return staged.compare(against, staged.run(batching), want);
    };
    // Decode and prefill may be different kernels, so the first failure of each is worth reading.
    for (int rows = 2; rows <= std::min(few_rows, test.rows); ++rows)
        if (!expect_same({rows, rows})) break;
    for (const int rows : {9, 16, 33, 64, 128, 129})
        if (rows < test.rows && !expect_same({rows, rows})) return;
    if (test.rows > few_rows && !expect_same({test.rows, test.rows})) return;
    if (test.rows > 40) expect_same({40, 17});
}

void Operation::expect_each_form_stands_alone(const Case& test) {
    Staged staged(test, device(), add_failure);
    const Planes want = staged.run();
    for (const unsigned form : {floats, halves, bfloats, int8_by_32, int8_by_256})
        if ((forms_in_use(device()) & form) != 0)
            staged.compare(fmt::format("form {} alone against all forms", form), results_on(device(), test, form),
                           want);
}

const auto parameter_name = [](const testing::TestParamInfo<std::string>& device) { return device.param; };
INSTANTIATE_TEST_SUITE_P(Cpu, Operation, testing::ValuesIn(instruction_set_names()), parameter_name);
INSTANTIATE_TEST_SUITE_P(Cuda, Operation, testing::Values("Cuda"), parameter_name);
INSTANTIATE_TEST_SUITE_P(Cpu, LargeOperation, testing::ValuesIn(instruction_set_names()), parameter_name);
INSTANTIATE_TEST_SUITE_P(Cuda, LargeOperation, testing::Values("Cuda"), parameter_name);

}  // namespace tandem::test
