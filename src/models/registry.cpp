#include "models/registry.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "models/deepseek4/family.h"
#include "models/deepseek41/family.h"
#include "models/granitemoe/family.h"

namespace tandem::models {

void Family::add_codebooks(gguf::Container& file) const {
    if (attach_codebooks != nullptr) attach_codebooks(file);
    for (const gguf::Tensor& tensor : file.tensors)
        if (gguf::codebook_levels(tensor.type) > 0 && tensor.codebooks.empty())
            refuse("the tensor {} has the type {}, but no codebook table can cover such a tensor",
                   printable(tensor.name), gguf::size_of(tensor.type).name);
}

std::span<const Family> families() {
    static const Family all[] = {deepseek4::family(), deepseek41::family(), granitemoe::family()};
    return all;
}

const Family& family_of(const gguf::Container& file) {
    const auto architecture = file.metadata.string("general.architecture");
    if (!architecture) refuse("the file is not a model: it lacks the key general.architecture");
    std::vector<std::string> supported;
    for (const Family& family : families()) {
        if (family.refuse_relatives != nullptr) family.refuse_relatives(file);
        supported.push_back(fmt::format("{} ({})", family.architecture, family.title));
    }
    const auto found = std::ranges::find(families(), *architecture, &Family::architecture);
    if (found == families().end())
        refuse("the model's architecture is '{}'; only {} and {} are supported", printable(*architecture),
               fmt::join(supported.begin(), supported.end() - 1, ", "), supported.back());
    if (file.tensors.empty()) refuse("the file holds no tensors, so it cannot be run as a model");
    return *found;
}

std::unique_ptr<Architecture> open_architecture(const gguf::Container& file, const Variant& variant) {
    return family_of(file).open(file, variant);
}

}  // namespace tandem::models
