// `tandem models`
#include <algorithm>

#include "base/format.h"
#include "base/json_writer.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "engine/devices.h"
#include "engine/shortage.h"
#include "models/names.h"
#include "models/registry.h"
#include "ops/backends/devices/machine.h"
#include "tandem/engine/engine.h"

namespace tandem::cli {
namespace {

std::string describe_fit(const engine::Plan& plan) {
    if (!plan.experts) return "all on " + plan.device;
    std::string text = plan.device;
    for (const engine::OwnerPlan& owner : plan.experts->owners) {
        if (owner.device != plan.device) text += " + " + owner.device;
        if (owner.holds == "cache")
            text += fmt::format(", {} of experts from disk",
                                format_bytes(owner.expert_bytes - std::min(owner.expert_bytes, owner.host_bytes)));
    }
    return text;
}

// The plan is that of a synthetic stand-in. It has no file, so it gets a disk tier only under a cap on host memory.
std::string fit_of(const models::ShortName& model, engine::Options options) {
    options.plans_only = true;
    const engine::ModelFile file{std::string(model.stand_in)};
    for (bool capped = options.host_memory.has_value();; capped = true) {
        try {
            return describe_fit(engine::Engine(file, options).plan());
        } catch (const engine::Shortage& shortage) {
            if (capped) return fmt::format("no: {} lacks {}", shortage.device, format_bytes(shortage.missing));
            options.host_memory = ops::pinnable(engine::machine_for(options).host().free_bytes);
        }
    }
}

}  // namespace

void list_models(const ModelsArguments& arguments) {
    std::vector<JsonObject> listed;
    const auto line = [](auto... cells) {
        return fmt::format(fmt::runtime("{:<12}{:>10}  {:<12}{:<46}{}\n"), cells...);
    };
    std::string table = line("NAME", "SIZE", "DOWNLOADED", "FITS", "SOURCE");
    for (const models::Family& family : models::families()) {
        for (const models::ShortName& model : family.short_names) {
            const bool downloaded = models::is_downloaded(*hub::parse_address(model.source));
            const std::string fit = fit_of(model, arguments.engine);
            table += line(model.name, format_bytes(model.bytes), downloaded ? "yes" : "no", fit + " ", model.source);
            listed.emplace_back()
                .add("name", model.name)
                .add("family", family.title)
                .add("bytes", model.bytes)
                .add("source", model.source)
                .add("drafter", family.published_drafter)
                .add("downloaded", downloaded)
                .add("fit", fit);
        }
    }
    print(arguments.json ? JsonObject().add("models", listed).text() + "\n" : table);
}

}  // namespace tandem::cli
