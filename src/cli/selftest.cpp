// `tandem selftest` and `tandem tune`
#include "ops/selftest/selftest.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <array>

#include "base/error.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/loading.h"
#include "cli/measure.h"
#include "cli/terminal.h"
#include "ops/backends/cpu/cpu.h"
#include "ops/backends/devices/devices.h"
#include "ops/tuning/tuner.h"
#include "tandem/base/version.h"

namespace tandem::cli {
namespace {

constexpr size_t faults_shown = 3;  // for each operation

std::unique_ptr<ops::Backend> open_noting_skipped(const std::string& id) {
    if (id != "auto") return ops::open_device(id);
    const ops::DeviceList list = ops::list_devices();
    for (const std::string& note : list.skipped) log(note);
    return ops::open_device(ops::roomiest(list));
}

std::string describe_device(const device::DeviceInfo& device) {
    std::string text = fmt::format("device   {} ({}), {}\n", device.id, device.name, format_bytes(device.total_bytes));
    if (device.architecture.empty()) return text;
    const char* kind = !device.integrated ? "discrete" : device.carved_out ? "integrated, carved out" : "integrated";
    return text + fmt::format("runtime  {}; {}, {}\n", device.runtime, device.architecture, kind);
}

// It names neither the machine nor a file, so that a report can be published as it is.
std::string describe_system(std::string_view version) {
    utsname system{};
    uname(&system);
    const device::DeviceInfo host = ops::cpu::describe();
    return fmt::format("tandem   {}, on {} {} {}\nbuild    {:.12}, {}\nhost     {}, {}, {} kernels\n", version,
                       system.sysname, system.release, system.machine, build_info().commit, build_info().compiler,
                       host.name, format_bytes(host.total_bytes),
                       name_of(ops::cpu::supported_instruction_sets().back()));
}

std::string short_benchmark(const std::string& device, const std::optional<std::string>& tuning) {
    BenchArguments arguments;
    arguments.model = "synthetic:slice";
    arguments.contexts = {512};
    arguments.rows = {1, 5};
    arguments.repeats = 1;
    arguments.steps = 16;
    arguments.engine.device = device;
    arguments.engine.tuning = tuning;
    arguments.engine.max_context = int(context_needed(arguments));
    engine::Engine engine(engine::ModelFile(arguments.model), arguments.engine);
    const double read_rate = engine.measure_read_rate();
    engine.load();
    const ContextResult result = Benchmark(engine, arguments).measure(arguments.contexts.front());
    return fmt::format(
        "bench    {} at {}: prefill {:.0f} tok/s, decode {:.1f} tok/s, five rows {:.2f} ms; the device reads {:.1f} "
        "GB/s\n",
        arguments.model, result.context, result.prefill_rate(), result.decode_rate(), 1e3 * result.steps.back().seconds,
        read_rate / 1e9);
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
    std::optional<OutputFile> file;
    if (arguments.report) file.emplace(*arguments.report);
    std::string text = "Tandem self-test report, version 1\n\n";
    const auto show = [&](const std::string& more) {
        print(more);
        text += more;
    };
    std::unique_ptr<ops::Backend> device = open_noting_skipped(arguments.device);
    const device::DeviceInfo info = device->info();
    const ops::Tuning tuning = tuning_for(info, arguments.tuning);
    device->choose_tiles(tuning.tiles);
    show(describe_system(version) + describe_device(info));
    if (!device->is_host()) show(fmt::format("tiles    {}\n", ops::describe(tuning.tiles)));
    show("\n");

    const engine::Stopwatch clock;
    int cases = 0, failed = 0;
    const auto report = [&](const selftest::Outcome& outcome) {
        const std::string verdict = !outcome.faults.empty()   ? fmt::format("FAILED, {} faults", outcome.faults.size())
                                    : outcome.skipped.empty() ? "passed"
                                                              : "skipped: " + outcome.skipped;
        show(fmt::format("{:<24}{:>4} cases{:>6.1f} s  {}\n", outcome.name, outcome.cases, outcome.seconds, verdict));
        for (size_t i = 0; i < std::min(outcome.faults.size(), faults_shown); ++i)
            show("  " + outcome.faults[i] + "\n");
        cases += outcome.cases;
        failed += int(!outcome.faults.empty());
    };
    using enum gguf::TensorType;
    // A report is most useful when the device fails.
    try {
        report(selftest::run_short_form(*device, std::array{F16, Q8_0, IQ2_XXS, Q2_K}));
        selftest::run_all(*device, report);
        show(fmt::format("\n{}: {} cases in {:.1f} s\n", failed == 0 ? "passed" : "FAILED", cases, clock.seconds()));
        device.reset();
        if (file && failed == 0) show(short_benchmark(info.id, arguments.tuning));
    } catch (const std::runtime_error& error) {
        show(fmt::format("\nFAILED: {}\n", error.what()));
        ++failed;
    }
    if (file) {
        file->write(std::as_bytes(std::span(text)));
        file->finish();
        log("wrote " + *arguments.report);
    }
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
    print(describe_device(info));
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
