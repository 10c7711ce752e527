// Reads a JSON file that holds an object.
#pragma once

#include <filesystem>
#include <functional>

#include "base/json_field.h"

namespace tandem {

// Gives `read` the root. A refusal of the file's contents, also one by `read`, starts with the file's name.
void read_json_object(const std::filesystem::path& path, uint64_t max_bytes,
                      const std::function<void(const JsonField&)>& read);

}  // namespace tandem
