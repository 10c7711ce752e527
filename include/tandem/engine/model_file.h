// A model that has been opened and validated, but whose weights have not been read.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tandem/base/export.h"
#include "tandem/text/checkpoint.h"
#include "tandem/text/tokenizer.h"

namespace tandem::gguf {
struct Container;
}

namespace tandem::engine {

using text::Token;

// Copies share the open file.
class TANDEM_API ModelFile {
public:
    // Takes a GGUF's path, mini, or the name of a synthetic model such as synthetic:tiny. Refuses a model that cannot
    // run.
    explicit ModelFile(std::string_view name);

    [[nodiscard]] const std::string& title() const;
    // Whether the weights are random, also in a file that was written from a synthetic model.
    [[nodiscard]] bool synthetic() const;
    [[nodiscard]] int vocabulary() const;
    [[nodiscard]] int max_context() const;
    [[nodiscard]] text::Checkpoint checkpoint() const;
    // Returns a line for the log if that is only a guess.
    [[nodiscard]] std::optional<std::string> checkpoint_guess() const;
    // Each call builds the tables anew. Refuses a tokenizer that does not cover the model's vocabulary.
    [[nodiscard]] text::Tokenizer make_tokenizer() const;

    // Refuses an id outside the vocabulary.
    void check_tokens(std::span<const Token> tokens) const;

    // The rest serves Tandem's own commands, and stays here because 0.1 offered it. Running a model needs none of it.

    explicit ModelFile(gguf::Container container);
    // The same file with its tensors of type 107 read as affine, which `Options::rocmfp2` asks for.
    [[nodiscard]] ModelFile as_affine() const;
    // The first position at which sparse attention leaves a key out.
    [[nodiscard]] int first_selecting_position() const;
    // The bytes of weights, as the file stores them, that decoding one token at a position has to read.
    [[nodiscard]] uint64_t bytes_per_token(int position, std::optional<int> routes = {}) const;

    struct TANDEM_HIDDEN Contents;  // opaque
    [[nodiscard]] const Contents& contents() const { return *contents_; }

private:
    std::shared_ptr<const Contents> contents_;
};

}  // namespace tandem::engine
