#include "backend/harness/operation.h"

#include <map>
#include <optional>

#include "backend/cpu/cpu.h"
#include "backend/devices/devices.h"
#include "backend/reference/reference.h"

namespace tandem::test {
namespace {

using namespace backend;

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
    return opened_once("reference", [] { return reference::make_backend({}); });
}

Backend& one_cpu_thread() {
    return opened_once("one thread", [] { return cpu::make_backend({1, std::nullopt}); });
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

// A case that is set up on one device. An exception is reported with the case, and the other cases go on.
class Staged {
public:
    Staged(const Case& test, Backend& device, std::optional<unsigned> forms = std::nullopt)
        : test_(test), stage_(device, test.rows, forms.value_or(forms_in_use(device))) {}

    Planes run(Batching batching) {
        const std::string label =
            fmt::format("{}; {} rows in calls of {}: ", test_.description, batching.rows, batching.rows_per_call);
        try {
            if (!call_) call_ = test_.set_up(stage_);
            Result result = stage_.run(call_, batching);
            for (const std::string& fault : result.faults) ADD_FAILURE() << label << fault;
            return std::move(result.planes);
        } catch (const std::exception& error) {
            ADD_FAILURE() << label << error.what();
            return {};
        }
    }
    Planes run() { return run({test_.rows, test_.rows}); }

private:
    const Case& test_;
    Stage stage_;
    Call call_;
};

// Compares the planes that both have. False if they differ.
bool expect_alike(const Case& test, const std::string& against, const Planes& got, const Planes& want,
                  const std::function<std::string(const Plane&, const Plane&)>& difference = bit_difference) {
    int compared = 0;
    bool alike = true;
    for (const Plane& plane : got) {
        const Plane* wanted = find_plane(want, plane.name);
        if (wanted == nullptr) continue;
        ++compared;
        const std::string text = difference(plane, *wanted);
        if (text.empty()) continue;
        ADD_FAILURE() << test.description << "; " << against << ":\n" << text;
        alike = false;
    }
    EXPECT_GT(compared, 0) << test.description << ": nothing to compare";
    return alike && compared > 0;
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
            device_ = &opened_once(GetParam(), [&] { return cpu::make_backend({cpu_threads, instruction_set}); });
}

bool Operation::is_quick() {
#ifdef __SANITIZE_ADDRESS__
    return false;
#else
    return GetParam() != test_name(cpu::InstructionSet::Portable);
#endif
}

Planes Operation::results_of(const Case& test) { return Staged(test, device()).run(); }

void Operation::expect_like_reference(const Case& test, const Tolerance& tolerance) {
    const Planes got = results_of(test);
    expect_alike(test, "against the reference", got, Staged(test, reference_device()).run(),
                 [&](const Plane& ours, const Plane& theirs) { return excess_error(ours, theirs, tolerance); });
    if (!on_gpu()) expect_alike(test, "against one CPU thread", got, Staged(test, one_cpu_thread()).run());
}

void Operation::expect_bits(const Case& test, const Planes& want) {
    expect_alike(test, "against the exact result", results_of(test), want);
}

void Operation::expect_bits_of_one_cpu_thread(const Case& test) {
    expect_alike(test, "against one CPU thread", results_of(test), Staged(test, one_cpu_thread()).run());
}

void Operation::expect_batching_changes_nothing(const Case& test) {
    Staged staged(test, device());
    const Planes want = staged.run({test.rows, 1});
    const auto expect_same = [&](Batching batching) {
        const std::string against =
            fmt::format("{} rows in calls of {} against one at a time", batching.rows, batching.rows_per_call);
        return expect_alike(test, against, staged.run(batching), want);
    };
    // Decode and prefill may be different kernels, so the first failure of each is worth reading.
    for (int rows = 2; rows <= std::min(max_decode_rows, test.rows); ++rows)
        if (!expect_same({rows, rows})) break;
    for (const int rows : {9, 128, 129})
        if (rows < test.rows && !expect_same({rows, rows})) return;
    if (test.rows > max_decode_rows && !expect_same({test.rows, test.rows})) return;
    if (test.rows > 40) expect_same({40, 17});
}

void Operation::expect_each_form_stands_alone(const Case& test) {
    const Planes want = results_of(test);
    for (const unsigned form : {floats, halves, bfloats, int8_by_32, int8_by_256})
        if ((forms_in_use(device()) & form) != 0)
            expect_alike(test, fmt::format("form {} alone against all forms", form), Staged(test, device(), form).run(),
                         want);
}

const auto parameter_name = [](const testing::TestParamInfo<std::string>& device) { return device.param; };
INSTANTIATE_TEST_SUITE_P(Cpu, Operation, testing::ValuesIn(instruction_set_names()), parameter_name);
INSTANTIATE_TEST_SUITE_P(Cuda, Operation, testing::Values("Cuda"), parameter_name);
INSTANTIATE_TEST_SUITE_P(Cpu, LargeOperation, testing::ValuesIn(instruction_set_names()), parameter_name);
INSTANTIATE_TEST_SUITE_P(Cuda, LargeOperation, testing::Values("Cuda"), parameter_name);

}  // namespace tandem::test
