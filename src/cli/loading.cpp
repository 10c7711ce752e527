#include "cli/loading.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/format.h"
#include "cli/terminal.h"

namespace tandem::cli {

std::string describe(const engine::Plan& plan) {
    const std::string parallel = plan.sequences > 1 ? fmt::format(", {} requests at once", plan.sequences) : "";
    return fmt::format("{} ({}), context {}{}, chunk {}, {} prefill, {} planned", plan.device, plan.device_name,
                       plan.context, parallel, plan.chunk, name_of(plan.prefill), format_bytes(plan.total_bytes()));
}

std::string describe(const engine::ExpertPlan& experts) {
    size_t hot = 0;
    for (const std::vector<int>& of_layer : experts.hot) hot += of_layer.size();
    std::string text = fmt::format("{:.1f} of {} experts a layer are hot, {}", double(hot) / double(experts.hot.size()),
                                   experts.experts, name_of(experts.placement));
    for (const engine::OwnerPlan& owner : experts.owners)
        text += fmt::format("; {} ({}) has {}{}", owner.device, owner.device_name,
                            experts.owners.size() == 1 ? "the other " : "", format_bytes(owner.expert_bytes));
    return text;
}

HotnessOutput::HotnessOutput(const EngineArguments& arguments, const std::string& model) {
    if (!arguments.save_hotness) return;
    if (std::error_code absent; std::filesystem::equivalent(model, *arguments.save_hotness, absent))
        refuse("--save-hotness names the model's file");
    file_.emplace(*arguments.save_hotness);
}

void HotnessOutput::finish(const engine::Engine& engine) {
    if (!file_) return;
    const std::string table = engine.hotness();
    file_->write(std::as_bytes(std::span(table)));
    file_->finish();
}

double load(engine::Engine& engine) {
    log(printable(engine.file().title()) + " on " + describe(engine.plan()));
    if (!engine.plan().profile.empty())
        log(fmt::format("profile {}, SHA-256 {}", engine.plan().profile, engine.plan().profile_sha256));
    if (engine.plan().experts) log(describe(*engine.plan().experts));
    for (const std::string& note : engine.plan().notes) log(note);
    const engine::Stopwatch clock;
    const size_t logged = engine.plan().notes.size();
    {
        ProgressBar bar("loading");
        bar.show(0, 1);
        engine.load([&](uint64_t done, uint64_t total) { bar.show(done, total); });
    }
    for (const std::string& note : std::span(engine.plan().notes).subspan(logged)) log(note);
    return clock.seconds();
}

}  // namespace tandem::cli
