// Where the running program is, and what was installed with it.
#pragma once

#include <filesystem>

namespace tandem {

// With links resolved. For a program that uses the shared library, it is that library's.
std::filesystem::path program_folder();

// Looks in models/ beside the program, then in ../share/tandem. Refuses if it is in neither.
std::filesystem::path installed_model(const char* file_name);

}  // namespace tandem
