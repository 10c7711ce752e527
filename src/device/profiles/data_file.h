// What profiles and tuning tables share: they are small JSON files with a version.
#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>

#include "base/json_field.h"

namespace tandem::device {

// The shipped ones are in profiles/ beside the program, or in ../share/tandem.
std::filesystem::path shipped_folder();
std::filesystem::path shipped_tuning_path();

// Refuses a file that cannot be read, or is larger than any table.
std::string read_table(const std::filesystem::path& path);
std::string checksum_of(std::string_view bytes);

// Gives `read` the root of the file. Every refusal, also by `read`, starts with the file's name.
void read_json_file(const std::filesystem::path& path, int version, const std::function<void(const JsonField&)>& read);

// A misspelt key would otherwise be silently without effect.
void refuse_other_keys(const JsonField& object, std::initializer_list<std::string_view> known);

}  // namespace tandem::device
