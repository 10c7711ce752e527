#include "base/program.h"

#include <dlfcn.h>
#include <link.h>

#include "base/error.h"
#include "base/format.h"

namespace tandem {
namespace {

const char in_this_object = 0;

}  // namespace

std::filesystem::path program_folder() {
    // The dynamic loader records the path of a shared library, but an empty one for the executable.
    Dl_info symbol{};
    link_map* object = nullptr;
    dladdr1(&in_this_object, &symbol, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    const bool in_library = object != nullptr && object->l_name[0] != 0;
    std::error_code error;
    const std::filesystem::path program = in_library ? std::filesystem::canonical(object->l_name, error)
                                                     : std::filesystem::read_symlink("/proc/self/exe", error);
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
