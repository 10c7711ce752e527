#include "cli/inspect.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "models/registry.h"
#include "tandem/engine/model_file.h"

namespace tandem::cli {
namespace {

std::string shown(std::string_view from_file) { return without_controls(printable(from_file, 400)); }

void print_fact(std::string_view label, std::string_view fact) { print(fmt::format("{:<11} {}\n", label, fact)); }

void print_metadata(const gguf::Metadata& metadata) {
    for (const auto& [key, value] : metadata.entries())
        print(fmt::format("{}\t{}\t{}\n", shown(key), value.type_name(), shown(value.summary())));
}

void print_shape(const models::Architecture& model) {
    for (const auto& [label, text] : model.describe()) print_fact(label, text);
    print_fact("vocabulary", std::to_string(model.dimensions().vocabulary));
    print_fact("context", std::to_string(model.dimensions().max_context));
}

void print_sizes(const gguf::Container& container, const engine::ModelFile& file) {
    struct Share {
        int tensors = 0;
        uint64_t bytes = 0;
    };
    std::map<gguf::TensorType, Share> by_type;
    uint64_t total = 0;
    for (const gguf::Tensor& tensor : container.tensors) {
        ++by_type[tensor.type].tensors;
        by_type[tensor.type].bytes += tensor.bytes;
        total += tensor.bytes;
    }
    print_fact("weights",
               fmt::format("{} in {} tensors; a token reads {}", format_bytes(total), container.tensors.size(),
                           format_bytes(file.bytes_per_token(file.first_selecting_position()))));
    for (const auto& [type, share] : by_type)
        print_fact(fmt::format("  {}", gguf::size_of(type).name),
                   fmt::format("{} in {}", format_bytes(share.bytes), share.tensors));
}

}  // namespace

void print_tensors(const gguf::Container& file) {
    for (const gguf::Tensor& tensor : file.tensors)
        print(fmt::format("{}\t{}\t{}\t{}\n", shown(tensor.name), gguf::size_of(tensor.type).name,
                          gguf::format_shape(tensor.dims), tensor.bytes));
}

void inspect(const InspectArguments& arguments) {
    const gguf::Container container = models::open_model(arguments.model);
    if (arguments.metadata) print_metadata(container.metadata);
    if (arguments.tensors) print_tensors(container);
    if (arguments.metadata || arguments.tensors) return;

    const engine::ModelFile file(container);
    print_fact("name", shown(file.title()) + (file.synthetic() ? ": random weights" : ""));
    print_shape(*models::open_architecture(container));
    print_sizes(container, file);
}

}  // namespace tandem::cli
