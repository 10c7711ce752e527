// Maps a GraniteMoeForCausalLM checkpoint to the keys and tensors that llama.cpp's converter writes for it.
#pragma once

#include "formats/conversion/recipe.h"

namespace tandem::models::granitemoe {

conversion::Recipe make_recipe(const JsonField& config);

}  // namespace tandem::models::granitemoe
