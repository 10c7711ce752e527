// Writes a prompt's text and ids together, and keeps users' text from becoming control tokens.
#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "tandem/text/prompt.h"
#include "text/spelling_finder.h"

namespace tandem::text {

// A small request can ask for far more text than it holds, as a deeply nested schema does when it is indented.
constexpr size_t max_prompt_bytes = size_t{128} << 20;

class PromptBuilder {
public:
    // `control_tokens` are the spellings that `markup` recognises. Refuses a vocabulary that lacks one. The other
    // methods throw TooManyTokens once the prompt is sure to exceed `max_tokens`.
    PromptBuilder(const Tokenizer& tokenizer, std::initializer_list<std::string_view> control_tokens,
                  size_t max_tokens);

    // Appends ordinary text, whatever it spells.
    PromptBuilder& text(std::string_view text);
    // Appends one of the format's own strings, in which the spellings of control tokens are those tokens.
    PromptBuilder& markup(std::string_view markup);
    PromptBuilder& token(Token token);
    // Appends an added token that few prompts use. A vocabulary may lack it until a prompt needs it.
    PromptBuilder& token(std::string_view spelling) { return token(tokenizer_.added_token(spelling)); }

    // Adds this point to Prompt::message_starts. Merges may cross it.
    PromptBuilder& start_message();

    [[nodiscard]] Prompt finish();

private:
    void encode_pending_text();

    Tokenizer tokenizer_;
    size_t max_tokens_;
    SpellingFinder control_tokens_;
    Prompt prompt_;
    // Merges cross the joins between fragments, so the text between two control tokens is encoded as one string.
    std::string pending_;
    std::vector<size_t> pending_starts_;  // of messages, as offsets in `pending_`
};

// Sets Prompt::system_length, and takes leading instructions out of `message_starts`. `messages` are those after the
// system text. Each must have been given a start, and so must the reply if there is no other message.
void find_shared_start(Prompt& prompt, std::span<const Message* const> messages);

}  // namespace tandem::text
