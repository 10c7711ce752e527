#include "real_vocabulary.h"

#include <cstdlib>

#include "base/error.h"
#include "formats/gguf/container.h"
#include "support/files.h"

namespace tandem::test {

const text::Tokenizer& real_tokenizer() {
    static const text::Tokenizer tokenizer = [] {
        const TemporaryFolder folder;
        const std::string command = fmt::format("python3 '{}' '{}'", (shared_folder() / "tools/vocab_gguf.py").string(),
                                                (folder / "vocab.gguf").string());
        if (std::system(command.c_str()) != 0) fail("failed: {}", command);
        return text::Tokenizer(gguf::open(folder / "vocab.gguf").metadata);
    }();
    return tokenizer;
}

}  // namespace tandem::test
