#include "base/program.h"

#include "base/error.h"
#include "base/format.h"

namespace tandem {

std::filesystem::path program_folder() {
    std::error_code error;
    const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
    if (error) fail("cannot find the program's folder: {}", error.message());
    return program.parent_path();
}

std::filesystem::path installed_model(const char* file_name) {
    std::error_code unknown;
    for (const char* folder : {"models", "../share/tandem"})
        if (auto path = program_folder() / folder / file_name; std::filesystem::exists(path, unknown)) return path;
    refuse("{} is not installed; it belongs in {}", file_name, printable((program_folder() / "models").string(), 400));
}

}  // namespace tandem
