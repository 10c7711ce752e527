// The files that commands read and write. The name "-" reads standard input.
#pragma once

#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "tandem/text/token.h"

namespace tandem::cli {

// Without its byte-order mark. Refuses UTF-16, and a file too large for any context.
std::string read_text_file(const std::string& name);

// Ids apart by white space, commas or semicolons, in brackets or not. Refuses anything else, by its line.
std::vector<text::Token> read_token_file(const std::string& name);

// Fills NAME.partial, which `finish` renames, so a run that fails leaves an existing file as it was. A pipe or a device
// is written directly.
class OutputFile {
public:
    explicit OutputFile(const std::string& name);
    ~OutputFile();
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;

    void write(std::span<const std::byte> bytes);
    void finish();

private:
    std::filesystem::path path_, partial_;
    std::FILE* file_ = nullptr;
};

}  // namespace tandem::cli
