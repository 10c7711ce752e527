// `tandem pull`, and models that are named by their place on the hub.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "formats/gguf/file_names.h"
#include "formats/hub/hub.h"

namespace tandem::cli {
namespace {

std::string from_hub(decltype(hub::pull)* get, const hub::Address& address) {
    ProgressBar bar("downloading");
    const auto note = [&](std::string_view line) {
        bar.erase();
        log(line);
    };
    return get(hub::settings_from_environment(), address,
               {note, [&](uint64_t done, uint64_t total) { bar.show(done, total); }});
}

}  // namespace

void pull(const PullArguments& arguments) {
    print(from_hub(hub::pull, hub::make_address(arguments.repository, arguments.file)) + "\n");
}

std::string local_name(const std::string& model) {
    const std::optional<hub::Address> address = hub::parse_address(model);
    if (!address) return model;
    gguf::refuse_raw_piece(address->file);
    return from_hub(hub::locate, *address);
}

}  // namespace tandem::cli
