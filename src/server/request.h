// The one request that every protocol is translated to.
#pragma once

#include <initializer_list>

#include "server/options.h"
#include "text/json_field.h"

namespace tandem::server {

using text::Token;

constexpr size_t max_stops = 16;
constexpr size_t max_stop_bytes = 1024;
constexpr size_t max_prompts = 2048;
constexpr size_t max_biases = size_t{1} << 20;  // each prompt of a list counts them again

// What is known before the weights are read. It never changes, so threads share it.
struct ServedModel {
    std::string id;
    text::Tokenizer tokenizer;
    text::Checkpoint checkpoint;
    int context;
    Defaults defaults;
};

struct Request {
    std::optional<text::Conversation> conversation{};
    std::vector<std::vector<Token>> prompts{};  // without a conversation: one for each choice, and no chat format

    engine::Job job{};  // all but the name, the prompt and the guide
    std::vector<std::string> stops{};
    grammar::ThinkingRules thinking_rules{};
    bool streams = false;
    bool returns_tokens = false;
    bool probes = false;  // it only asks whether the server works, so it does not wait for a busy engine
};

// Reads what the protocols have in common: sampling, the limit, stop strings and other servers' extensions. Of the
// names for the limit, the first that is present counts.
Request read_request(const text::JsonField& root, const ServedModel& model,
                     std::optional<text::Conversation> conversation, std::initializer_list<const char*> limit_names);

// Of an array. Refuses one beyond the context, and an id out of range by its place.
std::vector<Token> read_token_ids(const text::JsonField& field, const ServedModel& model);
// Gives whether BOS had to be added.
bool begin_with_bos(std::vector<Token>& ids, const text::Tokenizer& tokenizer);

bool flag_of(const text::JsonField& field, bool if_absent = false);
// Refuses a field that would change the result and is not implemented, unless its JSON is one of `harmless`.
void refuse_unless(const text::JsonField& field, std::initializer_list<std::string_view> harmless = {});

// Joins with a blank line, as the chat format joins parts.
void append_paragraph(std::string& text, std::string_view more);
// The assistant's turn at the end of the conversation, which is opened if there is none.
text::Message& assistant_turn(text::Conversation& conversation);
// For a forced call: of the tool that `name` holds, or of any if it is absent.
void force_call(text::Conversation& conversation, const std::optional<std::string>& name);

}  // namespace tandem::server
