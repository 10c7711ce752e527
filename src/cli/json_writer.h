#pragma once

#include "text/json_writer.h"

namespace tandem::cli {

using text::JsonObject;

}  // namespace tandem::cli
