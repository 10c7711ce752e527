// Writes a prompt's text and ids together, and keeps users' text from becoming control tokens.
#pragma once

#include <string>
#include <string_view>

#include "tandem/text/prompt.h"
#include "text/spelling_finder.h"

namespace tandem::text {

class PromptBuilder {
public:
    explicit PromptBuilder(const Tokenizer& tokenizer);

    // Ordinary text, whatever it spells.
    PromptBuilder& text(std::string_view text);
    // The format's own strings, in which the spellings of control tokens are those tokens.
    PromptBuilder& markup(std::string_view markup);
    PromptBuilder& token(Token token);
    // An added token that few prompts use, so that a vocabulary may lack it.
    PromptBuilder& token(std::string_view spelling) { return token(tokenizer_.added_token(spelling)); }

    // The number of ids so far. A control token must come next, since no merge may cross this point.
    [[nodiscard]] int boundary();

    [[nodiscard]] Prompt finish();

private:
    void encode_pending_text();

    Tokenizer tokenizer_;
    SpellingFinder control_tokens_;
    Prompt prompt_;
    // Merges cross the joins between fragments, so the text between two control tokens is encoded as one string.
    std::string pending_;
};

}  // namespace tandem::text
