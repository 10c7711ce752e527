#include "cli/qualify.h"

#include "base/error.h"
#include "base/file.h"
#include "cli/files.h"
#include "cli/terminal.h"

namespace tandem::cli {

void run_qualification(const QualifyArguments& arguments) {
    const engine::Options& options = arguments.engine;
    check(options);
    qualify::Settings settings = arguments.settings;
    const engine::ModelFile file(settings.model);
    if (settings.program.empty()) settings.program = std::filesystem::read_symlink("/proc/self/exe");
    for (const std::string& name : arguments.smoke) {
        std::string text = read_text_file(name);
        warn_unless_utf8(text, input_name(name));
        settings.smoke.push_back({display_name(name), std::move(text)});
    }
    settings.inputs = engine::input_files(file, options);

    const Interruption interruption;
    settings.poll = [&] { interruption.check(); };
    settings.progress = log;
    const qualify::Verdict verdict = qualify::run(file, settings);
    print(verdict.table);
    const std::string report = display_name(settings.out / "report.html");
    if (!verdict.failure.empty()) fail("{}; see {}", verdict.failure, report);
    print(fmt::format("Passed. The report is {}\n", report));
}

}  // namespace tandem::cli
