#include "tandem/base/prefill_mode.h"

#include "base/error.h"
#include "base/format.h"

namespace tandem {

std::string_view name_of(PrefillMode mode) {
    return mode == PrefillMode::Exact ? "exact" : mode == PrefillMode::Sparse ? "sparse" : "dense";
}

PrefillMode parse_prefill_mode(std::string_view name) {
    for (const PrefillMode mode : {PrefillMode::Exact, PrefillMode::Sparse, PrefillMode::Dense})
        if (name == name_of(mode)) return mode;
    refuse("there is no prefill mode '{}'; choose exact, sparse or dense", printable(name));
}

}  // namespace tandem
