// `tandem selftest` and `tandem tune`
#include "ops/selftest/selftest.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <array>

#include "base/error.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/terminal.h"
#include "ops/backends/devices/devices.h"
#include "ops/tuning/tuner.h"

namespace tandem::cli {
namespace {

constexpr size_t faults_shown = 3;  // for each operation

std::unique_ptr<ops::Backend> open_noting_skipped(const std::string& id) {
    if (id != "auto") return ops::open_device(id);
    const ops::DeviceList list = ops::list_devices();
    for (const std::string& note : list.skipped) log(note);
    return ops::open_device(ops::roomiest(list));
}

void print_device(const device::DeviceInfo& device) {
    print(fmt::format("device   {} ({}), {}\n", device.id, device.name, format_bytes(device.total_bytes)));
    if (device.architecture.empty()) return;
    const char* kind = !device.integrated ? "discrete" : device.carved_out ? "integrated, carved out" : "integrated";
    print(fmt::format("runtime  {}; {}, {}\n", device.runtime, device.architecture, kind));
}

ops::Tuning tuning_for(const device::DeviceInfo& device, const std::optional<std::string>& table) {
    ops::Tuning tuning = ops::find_tuning(device, table);
    for (const std::string& note : tuning.notes) log(note);
    return tuning;
}

// The other devices' entries are kept. A named file that is no table is left alone.
ops::TuningTable table_to_extend(const std::filesystem::path& path, bool named) {
    try {
        if (std::error_code unknown; std::filesystem::exists(path, unknown)) return ops::read_tuning_table(path);
    } catch (const InputError& error) {
        if (named) refuse("{}; remove it, or name another file", error.what());
        log(fmt::format("{}; it is written anew", error.what()));
    }
    return {};
}

}  // namespace

void self_test(const DeviceArguments& arguments, std::string_view version) {
    const std::unique_ptr<ops::Backend> device = open_noting_skipped(arguments.device);
    const device::DeviceInfo info = device->info();
    const ops::Tuning tuning = tuning_for(info, arguments.tuning);
    device->choose_tiles(tuning.tiles);
    utsname system{};
    uname(&system);
    print(fmt::format("tandem   {}, on {} {} {}\n", version, system.sysname, system.release, system.machine));
    print_device(info);
    if (!device->is_host()) print(fmt::format("tiles    {}\n", ops::describe(tuning.tiles)));
    print("\n");

    const engine::Stopwatch clock;
    int cases = 0, failed = 0;
    const auto report = [&](const selftest::Outcome& outcome) {
        const std::string verdict = !outcome.faults.empty()   ? fmt::format("FAILED, {} faults", outcome.faults.size())
                                    : outcome.skipped.empty() ? "passed"
                                                              : "skipped: " + outcome.skipped;
        print(fmt::format("{:<24}{:>4} cases{:>6.1f} s  {}\n", outcome.name, outcome.cases, outcome.seconds, verdict));
        for (size_t i = 0; i < std::min(outcome.faults.size(), faults_shown); ++i)
            print("  " + outcome.faults[i] + "\n");
        cases += outcome.cases;
        failed += int(!outcome.faults.empty());
    };
    using enum gguf::TensorType;
    report(selftest::run_short_form(*device, std::array{F16, Q8_0, IQ2_XXS, Q2_K}));
    selftest::run_all(*device, report);
    print(fmt::format("\n{}: {} cases in {:.1f} s\n", failed == 0 ? "passed" : "FAILED", cases, clock.seconds()));
    if (failed > 0) fail("{} fails its self-test; please put the report into a bug", info.id);
}

void tune(const DeviceArguments& arguments) {
    if (arguments.tuning == "none") refuse("tune writes a table, so --tuning takes a file");
    const std::optional<std::filesystem::path> path =
        arguments.tuning ? std::filesystem::path(*arguments.tuning) : ops::local_tuning_path();
    if (!path) refuse("HOME is not set, so name the table with --tuning");
    ops::TuningTable table = table_to_extend(*path, arguments.tuning.has_value());
    const std::unique_ptr<ops::Backend> device = open_noting_skipped(arguments.device);
    if (device->is_host()) refuse("tune is for GPUs; the CPU has no tile choices");
    if (std::error_code reported_below; !arguments.tuning)
        std::filesystem::create_directories(path->parent_path(), reported_below);
    OutputFile file(path->string());

    const device::DeviceInfo info = device->info();
    print_device(info);
    print("\nmicroseconds for each value; * is chosen\n");
    const Interruption interruption;
    const auto report = [&](const ops::KnobTimes& times) {
        interruption.check();
        std::string line = fmt::format("{:<16}", times.knob.name);
        for (size_t i = 0; i < times.seconds.size(); ++i)
            line += fmt::format("{:>5}:{:>8.1f}{}", times.knob.values[i], 1e6 * times.seconds[i],
                                times.knob.values[i] == times.chosen ? "*" : " ");
        print(line + "\n");
    };
    ops::put_entry(table, info, ops::tune(*device, tuning_for(info, "none").tiles, report));
    const std::string text = ops::format_tuning_table(table);
    file.write(std::as_bytes(std::span(text)));
    file.finish();
    log("no value changed a bit of any result; wrote " + path->string());
}

}  // namespace tandem::cli
