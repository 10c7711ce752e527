// JSON has moved to base/.
#pragma once

#include "base/json_field.h"
#include "base/json_writer.h"

namespace tandem::text {

using tandem::find_member, tandem::Json, tandem::JsonField, tandem::JsonObject, tandem::max_json_depth,
    tandem::max_json_values, tandem::parse_json, tandem::python_json, tandem::quote_json, tandem::RawJson,
    tandem::try_parse_json;

}  // namespace tandem::text
