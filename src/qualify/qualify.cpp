#include "qualify/qualify.h"

#include "base/error.h"
#include "base/file.h"
#include "qualify/manifest.h"
#include "qualify/report.h"
#include "qualify/trial.h"

namespace tandem::qualify {
namespace {

void prepare_folder(const std::filesystem::path& out) {
    make_folders(out);
    if (std::filesystem::exists(out / "manifest.json"))
        refuse("{} holds an earlier run; choose another --out, or delete it", display_name(out));
    write_atomically(out / "server.log", "");
}

}  // namespace

Verdict run(const engine::ModelFile& file, const Settings& settings) {
    const std::unique_ptr<Trial> trial = settings.smoke.empty() ? speed_trial(file, settings) : smoke_trial(settings);
    prepare_folder(settings.out);
    Json manifest = begin_manifest(file, settings);
    manifest["options"] = trial->options();

    Findings findings;
    if (file.synthetic())
        findings.notes.emplace_back("the weights are synthetic, so acceptance and the text mean nothing");
    Verdict verdict;
    try {
        trial->measure(findings);
    } catch (const RunError& error) {
        verdict.failure = error.what();
    } catch (const Json::exception& error) {
        verdict.failure = fmt::format("the server's answer is not as expected: {}", error.what());
    }
    trial->conclude(findings);

    // With --server, the build that was measured is not this one.
    if (!findings.servers.empty()) {
        const Json& status = findings.servers[0]["status"];
        manifest["driver"]["runtime"] = status.value("runtime", "");
        if (const std::string commit = status.value("commit", "unknown"); manifest["commit"] != commit)
            manifest.update({{"commit", commit}, {"build", {{"version", status.value("version", "unknown")}}}});
    }
    manifest.update({{"passed", verdict.failure.empty()},
                     {"failure", verdict.failure},
                     {"ended", utc_now()},
                     {"notes", findings.notes},
                     {"gates", findings.gates},
                     {"servers", findings.servers}});
    write_atomically(settings.out / "report.html", report_page(manifest, findings));
    write_json(settings.out / "manifest.json", manifest);
    for (const Table& table : findings.tables) verdict.table += table.text() + "\n";
    for (const std::string& note : findings.notes) verdict.table += "Note: " + note + ".\n";
    return verdict;
}

}  // namespace tandem::qualify
