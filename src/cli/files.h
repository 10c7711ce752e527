// The files that commands read and write. The name "-" reads standard input.
#pragma once

#include <fstream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "tandem/text/token.h"

namespace tandem::cli {

// Returns the text as UTF-8. Refuses a file that is too large for any context.
std::string read_text_file(const std::string& name);
// Returns the text without the white space around it.
std::string read_key_file(const std::string& name);
// Returns what a message calls that input.
std::string input_name(const std::string& name);

// Reads token ids that are separated by white space, commas or semicolons, in brackets or not. A refusal names the
// line.
std::vector<text::Token> read_token_file(const std::string& name);

// A regular file is replaced atomically by `finish`. A pipe or a device is written directly.
class OutputFile {
public:
    explicit OutputFile(const std::string& name);

    void write(std::span<const std::byte> bytes);
    void finish();

private:
    std::string name_;
    std::optional<AtomicFile> file_;
    std::ofstream stream_;
};

}  // namespace tandem::cli
