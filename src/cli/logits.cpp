// `tandem logits`
#include <algorithm>
#include <bit>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/loading.h"
#include "cli/terminal.h"

namespace tandem::cli {

static_assert(std::endian::native == std::endian::little, "the output is the bytes of the floats");

void logits(const LogitsArguments& arguments) {
    const int rows = arguments.rows.value_or(1);
    if (rows > engine::max_decode_rows) refuse("--rows must be from 1 to {}, not {}", engine::max_decode_rows, rows);
    for (const std::string& input : {arguments.model, arguments.tokens})
        if (std::error_code absent; std::filesystem::equivalent(input, arguments.out, absent))
            refuse("--out names a file that this command reads");
    const engine::ModelFile file(arguments.model);
    const std::vector<text::Token> tokens = read_token_file(arguments.tokens);

    engine::Options options = arguments.engine;
    if (!options.max_context) options.max_context = std::min(int(tokens.size()), file.max_context());
    if (!options.chunk && !arguments.prefill) options.chunk = rows;
    engine::Engine engine(file, options);
    engine.check_prompt(tokens);
    OutputFile out(arguments.out);
    HotnessOutput hotness(arguments.engine, arguments.model);
    load(engine);

    const Interruption interruption;
    ProgressBar bar("logits");
    const auto write = [&](int position, std::span<const float> row) {
        interruption.check();
        out.write(std::as_bytes(row));
        bar.show(position + 1, tokens.size());
    };
    engine::Session session = engine.open_session();
    if (arguments.prefill) {
        session.prefill(tokens, {.on_logits = write});
    } else {
        for (size_t at = 0; at < tokens.size(); at += rows)
            session.decode(std::span(tokens).subspan(at, std::min<size_t>(rows, tokens.size() - at)),
                           {.temperature = 0}, write);
    }
    out.finish();
    hotness.finish(engine);
    bar.erase();
    if (const engine::PlacementReport owners = engine.placement_report(); owners.decode.routes > 0)
        log(fmt::format("{:.1f}% of the routes in decode were hot; {} swaps", 100 * owners.decode.hot_route_share(),
                        owners.swaps));
}

}  // namespace tandem::cli
