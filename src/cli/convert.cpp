// `tandem convert`
#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/reporter.h"
#include "formats/conversion/conversion.h"
#include "models/names.h"

namespace tandem::cli {

void convert(const ConvertArguments& arguments) {
    const gguf::TensorType type = conversion::parse_type(arguments.type);
    const engine::Stopwatch clock;
    const uint64_t bytes = with_reporter([&](const Reporter& reporter) {
        return models::convert_model(arguments.model, type, arguments.out, reporter);
    });
    log(fmt::format("wrote {}: {}, {}, in {:.1f} s", display_name(arguments.out), gguf::size_of(type).name,
                    format_bytes(bytes), clock.seconds()));
}

}  // namespace tandem::cli
