// Turns tokens into text, one token at a time.
#pragma once

#include <string>
#include <utility>

#include "tandem/base/export.h"
#include "tandem/text/tokenizer.h"
#include "tandem/text/utf8_stream.h"

namespace tandem::text {

// Every result is valid UTF-8. A character split over tokens waits for its last byte, and bytes that can never
// complete one become U+FFFD. Added tokens appear as their spellings.
class TANDEM_API Detokenizer {
public:
    explicit Detokenizer(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

    [[nodiscard]] std::string push(Token token) { return stream_.push(tokenizer_.bytes(token)); }

    // Ends the text, and returns U+FFFD if a character is still incomplete. The next push starts a new text.
    [[nodiscard]] std::string finish() { return stream_.finish(); }

private:
    Tokenizer tokenizer_;
    Utf8Stream stream_;
};

}  // namespace tandem::text
