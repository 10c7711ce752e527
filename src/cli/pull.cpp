// `tandem pull`, and the download or conversion that a MODEL of any command may need.
#include "cli/commands.h"
#include "cli/reporter.h"
#include "models/names.h"

namespace tandem::cli {

void pull(const PullArguments& arguments) {
    const std::optional<hub::Address> named =
        arguments.file.empty() ? models::hub_address(arguments.repository) : std::nullopt;
    const hub::Address address = named ? *named : hub::make_address(arguments.repository, arguments.file);
    const std::string path =
        with_reporter([&](const Reporter& reporter) { return models::pull_model(address, reporter); });
    print(path + "\n");
    if (arguments.with_drafter) print(local_drafter("auto", path) + "\n");
}

std::string local_drafter(const std::string& drafter, const std::string& model) {
    return with_reporter([&](const Reporter& reporter) { return models::resolve_drafter(drafter, model, reporter); });
}

std::string local_name(const std::string& model) {
    return with_reporter([&](const Reporter& reporter) { return models::resolve_name(model, reporter); });
}

}  // namespace tandem::cli
