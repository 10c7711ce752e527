// Whether prefill may trade identical bits for speed.
#pragma once

#include <string_view>

#include "tandem/base/export.h"

namespace tandem {

enum class PrefillMode {
    Exact,   // gives the same bytes as decode
    Sparse,  // computes the model's own attention in the fastest arithmetic that the device has
    Dense,   // like Sparse, but a model that selects keys attends to all of them, which approximates it
};

TANDEM_API std::string_view name_of(PrefillMode mode);
// Throws InputError for any name but "exact", "sparse" and "dense".
TANDEM_API PrefillMode parse_prefill_mode(std::string_view name);

}  // namespace tandem
