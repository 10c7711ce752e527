// The one request that every protocol is translated to.
#pragma once

#include <initializer_list>

#include "base/json_field.h"
#include "server/options.h"
#include "text/chat_format.h"

namespace tandem::server {

using text::Token;

constexpr size_t max_stops = 16;
constexpr size_t max_stop_bytes = 1024;
constexpr size_t max_prompts = 2048;
constexpr int max_choices = 64;                 // for each prompt
constexpr size_t max_biases = size_t{1} << 20;  // each prompt of a list counts them again
// A reply holds the scores of all its prompts at once. Each token counts as two more than its alternatives.
constexpr size_t max_prompt_scores = size_t{1} << 22;

// What is known before the weights are read. It never changes, so threads share it.
struct ServedModel {
    std::string id;
    text::Tokenizer tokenizer;
    text::Checkpoint checkpoint;
    int context;
    Defaults defaults;

    [[nodiscard]] text::Thinking thinking() const {
        return defaults.thinking.value_or(tokenizer.chat_format().default_thinking());
    }

    // Tokenizing stops here. Up to this length a refusal gives the exact count, from which clients work out what to
    // drop.
    [[nodiscard]] size_t max_counted_tokens() const { return size_t(context) + 32768; }
};

struct Request {
    std::optional<text::Conversation> conversation{};
    std::vector<std::vector<Token>> prompts{};  // without a conversation: one for each choice, and no chat format

    engine::Job job{};  // lacks the name, the prompt, the end tokens and the guide
    std::vector<std::string> stops{};
    grammar::ThinkingRules thinking_rules{};
    int choices = 1;           // for each prompt
    int min_tokens = 0;        // before an end token may come
    bool ignores_end = false;  // end tokens do not stop the reply
    bool streams = false;
    bool returns_tokens = false;
    bool probes = false;  // it only asks whether the server works, so it does not wait for a busy engine
};

// Reads what the protocols have in common: sampling, the limit, stop strings and other servers' extensions. Of the
// names for the limit, the first that is present counts.
Request read_request(const JsonField& root, const ServedModel& model, std::optional<text::Conversation> conversation,
                     std::initializer_list<const char*> limit_names, int choices = 1);

// Reads `n`, in a protocol that has it. The others refuse that field.
int read_choices(const JsonField& root);

// Reads an array of token ids. A refusal names the index of an id out of range.
std::vector<Token> read_token_ids(const JsonField& field, const ServedModel& model);

bool flag_of(const JsonField& field, bool if_absent = false);
// Refuses a field that would change the result and is not implemented, unless its JSON is one of `harmless`.
void refuse_unless(const JsonField& field, std::initializer_list<std::string_view> harmless = {});

// Appends `more` after a blank line, which is how the parts of a message are joined.
void append_paragraph(std::string& text, std::string_view more);
// Adds nothing for empty text, so that a chat format's default system message applies.
void add_system_text(text::Conversation& conversation, std::string text);
// Returns the assistant's turn at the end of the conversation, and opens one if there is none.
text::Message& assistant_turn(text::Conversation& conversation);
// Does to any protocol's conversation what makes it fit for an answer and for the prefix cache.
void prepare_conversation(const JsonField& root, text::Conversation& conversation);
// Forces a call of the tool called `name`, or of any tool if it is absent.
void force_call(text::Conversation& conversation, const std::optional<std::string>& name);

}  // namespace tandem::server
