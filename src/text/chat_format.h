// How one family of models converses. No file outside a family's folder knows its markup.
#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tandem/text/prompt.h"
#include "text/grammar/reply_grammar.h"
#include "text/reply_reader.h"

namespace tandem::text {

// The publisher's advice, which applies where neither the request nor the command line chooses.
struct ReplyDefaults {
    float temperature = 1;
    float top_p = 1;
    int max_tokens = 8192;
};

// A format has no state, so threads share it. Tokenizer::chat_format gives that of a model.
class ChatFormat {
public:
    // Control tokens are given by their spellings, because their ids differ between vocabularies.
    struct Traits {
        bool starts_with_bos = false;
        std::string_view call_token{};     // the control token in the markup of tool calls
        std::string_view reasoning_end{};  // empty if the model does not think

        std::span<const std::string_view> end_tokens{};  // the tokens besides EOS that end a reply
        std::span<const std::string_view> tasks{};       // the valid contents of a message with Role::Task
        Effort default_effort = Effort::Low;
        // For fill-in-the-middle, the tokens before the prefix, the suffix and the middle.
        std::array<std::string_view, 3> infill_tokens{};
    };

    explicit ChatFormat(const Traits& traits) : traits_(traits) {}
    virtual ~ChatFormat() = default;

    // Fills in all of the prompt but `end_tokens`, which render_prompt adds.
    [[nodiscard]] virtual Prompt render(const Tokenizer& tokenizer, const Conversation& conversation,
                                        Checkpoint checkpoint, size_t max_tokens) const = 0;
    [[nodiscard]] virtual std::unique_ptr<ReplyReader> make_reader(const Prompt& prompt, const std::vector<Tool>& tools,
                                                                   std::vector<std::string> stops) const = 0;
    // Adds the syntax of tool calls to a reply's grammar. The conversation has at least one tool.
    [[nodiscard]] virtual grammar::CallSyntax add_calls(grammar::ReplyRules& rules,
                                                        const Conversation& conversation) const = 0;
    [[nodiscard]] virtual ReplyDefaults defaults(const Conversation& conversation, Checkpoint checkpoint) const = 0;

    [[nodiscard]] const Traits& traits() const { return traits_; }
    // It applies where neither the request nor the command line chooses.
    [[nodiscard]] Thinking default_thinking() const { return {true, traits_.default_effort}; }
    [[nodiscard]] bool can_think() const { return !traits_.reasoning_end.empty(); }

private:
    Traits traits_;
};

// The tokens that end a chat reply, with EOS first.
std::vector<Token> end_tokens(const Tokenizer& tokenizer);

// Puts BOS in front if the model expects it and it is not there yet. Returns whether it did.
bool add_bos(std::vector<Token>& ids, const Tokenizer& tokenizer);

// Text to continue without the chat format.
struct RawPrompt {
    std::vector<Token> ids;
    bool added_bos = false;
};

// Recognises added tokens. Empty text becomes BOS for every model, because a step needs at least one token.
// Throws TooManyTokens if the text alone has more than `max_tokens`.
RawPrompt raw_prompt(const Tokenizer& tokenizer, std::string_view text, size_t max_tokens = SIZE_MAX);
// Asks for the text between two others, which stay ordinary text. Refuses a vocabulary without the tokens for that.
RawPrompt infill_prompt(const Tokenizer& tokenizer, std::string_view prefix, std::string_view suffix,
                        size_t max_tokens);

}  // namespace tandem::text
