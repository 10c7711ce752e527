// Where the running program is, and what was installed with it.
#pragma once

#include <filesystem>

namespace tandem {

// Returns the folder of the executable, or of libtandem if the program uses that, with links resolved.
std::filesystem::path program_folder();

// Looks in models/ beside the program, then in ../share/tandem. Refuses if it is in neither.
std::filesystem::path installed_model(const char* file_name);

}  // namespace tandem
