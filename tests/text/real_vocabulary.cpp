#include "real_vocabulary.h"

#include <cstdlib>

#include "base/error.h"
#include "formats/gguf/container.h"
#include "support/files.h"

namespace tandem::test {

namespace {

text::Tokenizer write_and_read_vocabulary(std::string_view options) {
    const TemporaryFolder folder;
    const std::string command = fmt::format("python3 '{}' '{}' {}", (shared_folder() / "tools/vocab_gguf.py").string(),
                                            (folder / "vocab.gguf").string(), options);
    if (std::system(command.c_str()) != 0) fail("failed: {}", command);
    return text::Tokenizer(gguf::open(folder / "vocab.gguf").metadata);
}

}  // namespace

const text::Tokenizer& real_tokenizer() {
    static const text::Tokenizer tokenizer = write_and_read_vocabulary("");
    return tokenizer;
}

const text::Tokenizer& real_v41_tokenizer() {
    static const text::Tokenizer tokenizer = write_and_read_vocabulary("--v41");
    return tokenizer;
}

}  // namespace tandem::test
