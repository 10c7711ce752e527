// A byte-level BPE tokenizer, with the vocabulary of a GGUF.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tandem/base/exceptions.h"
#include "tandem/base/export.h"
#include "tandem/gguf/metadata.h"
#include "tandem/text/token.h"

namespace tandem::text {

class ChatFormat;

// Whether the spelling of an added token, such as EOS, becomes that token or the tokens of ordinary text.
enum class AddedTokens { Recognised, Plain };

// A text has more tokens than its caller allowed. The rest of it was not tokenized, so their number is not known.
struct TANDEM_API TooManyTokens : InputError {
    TooManyTokens() : InputError("the text has too many tokens") {}
};

// A tokenizer is immutable, so threads may share one. Copies share their tables, and none refers to the metadata.
class TANDEM_API Tokenizer {
public:
    // Refuses a tokenizer that is absent, of another kind, or inconsistent.
    explicit Tokenizer(const gguf::Metadata& metadata);

    // Adds no BOS, and takes time linear in the text. Bytes that are not UTF-8 are encoded as they are,
    // except that a byte for which the vocabulary has no token is dropped.
    [[nodiscard]] std::vector<Token> encode(std::string_view text, AddedTokens added) const;
    // Throws TooManyTokens as soon as the result is sure to be longer than `max_tokens`.
    [[nodiscard]] std::vector<Token> encode(std::string_view text, AddedTokens added, size_t max_tokens) const;

    // The bytes are exact, and need not be valid UTF-8: use a Detokenizer for text that is shown. These three refuse
    // an id out of range.
    [[nodiscard]] std::string decode(std::span<const Token> tokens) const;
    [[nodiscard]] std::string_view bytes(Token token) const;
    [[nodiscard]] bool is_added(Token token) const;

    // Refuses a spelling that is not an added token of this vocabulary.
    [[nodiscard]] Token added_token(std::string_view spelling) const;

    [[nodiscard]] int size() const;
    [[nodiscard]] Token bos() const;
    [[nodiscard]] Token eos() const;

    // Whether the model expects BOS at the start of a text. render_prompt adds it where it does.
    [[nodiscard]] bool starts_with_bos() const;
    // Whether the model can reason before it answers. If not, Conversation::thinking has no effect.
    [[nodiscard]] bool can_think() const;
    // render_prompt, ReplyParser and GuideMaker all work through this format. Its class is internal.
    [[nodiscard]] const ChatFormat& chat_format() const;

private:
    struct TANDEM_HIDDEN Tables;
    std::shared_ptr<const Tables> tables_;
};

}  // namespace tandem::text
