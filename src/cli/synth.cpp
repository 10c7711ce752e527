// `tandem synth`
#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/inspect.h"
#include "cli/terminal.h"
#include "formats/gguf/writer.h"

namespace tandem::cli {

void synth(const SynthArguments& arguments) {
    if (!arguments.out && !arguments.list) refuse("synth needs --out FILE or --list");
    if (arguments.threads > 1024) refuse("--threads must be from 1 to 1024, not {}", arguments.threads);
    const gguf::Container model = models::make_synthetic(arguments.model);
    if (arguments.list) return print_tensors(model);

    const engine::Stopwatch clock;
    const Interruption interruption;
    ProgressBar bar("writing");
    const auto progress = [&](uint64_t done, uint64_t total) {
        interruption.check();
        bar.show(done, total);
    };
    const uint64_t bytes = gguf::write(model, *arguments.out, {arguments.threads, progress});
    bar.erase();
    log(fmt::format("wrote {}: {} tensors, {}, in {:.1f} s", display_name(*arguments.out), model.tensors.size(),
                    format_bytes(bytes), clock.seconds()));
}

}  // namespace tandem::cli
