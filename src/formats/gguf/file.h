// Files have moved to base/.
#pragma once

#include "base/file.h"

namespace tandem::gguf {

using tandem::display_name, tandem::File, tandem::Mapping;

}  // namespace tandem::gguf
