// tandem_fuzz --target=NAME CORPUS [libFuzzer's options]. The target's seeds are added to the corpus first.
#include <fmt/core.h>

#include <algorithm>

#include "fuzz/targets.h"
#include "support/files.h"

namespace {

const tandem::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
    std::string names;
    for (const tandem::fuzz::Target* target : tandem::fuzz::targets) {
        if (*count > 2 && (*words)[1] == fmt::format("--target={}", target->name)) chosen = target;
        names += fmt::format("{}\n", target->name);
    }
    if (chosen == nullptr) {
        fmt::print("{}", names);
        std::exit(*count == 1 ? 0 : 2);
    }
    if (const std::filesystem::path corpus = (*words)[2]; std::filesystem::is_directory(corpus))
        for (int i = 0; const std::string& seed : chosen->seeds())
            tandem::test::write_file(corpus / fmt::format("seed-{}", i++), seed);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    chosen->run({reinterpret_cast<const char*>(data), size});
    return 0;
}
