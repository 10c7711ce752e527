#include "cli/loading.h"

#include <fmt/core.h>

#include "base/format.h"
#include "cli/terminal.h"

namespace tandem::cli {

std::string describe(const engine::Plan& plan) {
    return fmt::format("{} ({}), context {}, chunk {}, {} prefill, {} planned", plan.device, plan.device_name,
                       plan.context, plan.chunk, name_of(plan.prefill), format_bytes(plan.total_bytes()));
}

double load(engine::Engine& engine) {
    log(printable(engine.file().title()) + " on " + describe(engine.plan()));
    for (const std::string& note : engine.plan().notes) log(note);
    const engine::Stopwatch clock;
    ProgressBar bar("loading");
    bar.show(0, 1);
    engine.load([&](uint64_t done, uint64_t total) { bar.show(done, total); });
    return clock.seconds();
}

}  // namespace tandem::cli
