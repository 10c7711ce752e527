#include "server/request.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <climits>

#include "base/error.h"
#include "base/format.h"
#include "server/identifiers.h"
#include "server/system_text.h"
#include "text/chat_format.h"

namespace tandem::server {
namespace {

constexpr int raw_default_limit = 16;

// Refuses the features of other servers, unless they have the values that turn them off.
void refuse_foreign_features(const JsonField& root) {
    refuse_unless(root["typical_p"], {"1", "1.0"});
    for (const char* name : {"mirostat", "dry_multiplier", "xtc_probability", "dynatemp_range", "n_probs"})
        refuse_unless(root[name], {"0", "0.0"});
    for (const char* name : {"json_schema", "guided_json", "guided_regex", "guided_choice", "guided_grammar",
                             "structured_outputs", "prompt_logprobs"})
        refuse_unless(root[name]);
    refuse_unless(root["grammar"], {"\"\""});
    refuse_unless(root["stop_token_ids"], {"[]"});
    refuse_unless(root["use_beam_search"], {"false"});
}

// -1 asks for a random seed, as in llama.cpp.
uint64_t read_seed(const JsonField& field) {
    if (!field.present()) return random_bits();
    if (field.value().is_number_unsigned()) return field.value().get<uint64_t>();
    const int64_t seed = field.integer(INT64_MIN, INT64_MAX);
    return seed == -1 ? random_bits() : uint64_t(seed);
}

engine::Sampling read_sampling(const JsonField& root, const Defaults& defaults, const text::ReplyDefaults& advised) {
    const auto real = [&](const char* name, double low, double high, float if_absent) {
        return root[name].present() ? float(root[name].number(low, high)) : if_absent;
    };
    const JsonField top_k = root["top_k"];
    return {.seed = read_seed(root["seed"]),
            .temperature = real("temperature", 0, 100, defaults.temperature.value_or(advised.temperature)),
            .top_k = top_k.present() ? std::max(0, int(top_k.integer(-1, INT_MAX))) : defaults.top_k,
            .top_p = real("top_p", 0, 1, defaults.top_p.value_or(advised.top_p)),
            .min_p = real("min_p", 0, 1, defaults.min_p),
            .repeat_penalty = real("repeat_penalty", 0.01, 100, real("repetition_penalty", 0.01, 100, 1)),
            .presence_penalty = real("presence_penalty", -100, 100, 0),
            .frequency_penalty = real("frequency_penalty", -100, 100, 0)};
}

// llama.cpp bans a token with false.
float read_bias(const JsonField& field) {
    if (field.present() && field.value() == false) return -1e9F;
    return float(field.number(-100, 100));
}

// Takes {"id": bias}, or llama.cpp's [[id, bias]].
std::vector<engine::TokenBias> read_biases(const JsonField& field, int vocabulary) {
    std::vector<engine::TokenBias> biases;
    if (!field.present()) return biases;
    if (field.value().size() > size_t(vocabulary)) refuse("logit_bias has more entries than there are tokens");
    if (field.is_array()) {
        for (const JsonField& entry : field.elements()) {
            const std::vector<JsonField> pair = entry.elements();
            if (pair.size() != 2) entry.refuse_as_not("a token id and a bias");
            biases.push_back({Token(pair[0].integer(0, vocabulary - 1)), read_bias(pair[1])});
        }
        return biases;
    }
    for (const auto& [key, value] : field.object().get_ref<const Json::object_t&>()) {
        Token token = -1;
        const char* end = key.data() + key.size();
        if (std::from_chars(key.data(), end, token).ptr != end || token < 0 || token >= vocabulary)
            refuse("logit_bias has the key \"{}\", which is not a token id below {}", printable(key, 40), vocabulary);
        try {
            biases.push_back({token, read_bias(JsonField(value))});
        } catch (const InputError&) {
            refuse("logit_bias.{} must be a number from -100 to 100", token);
        }
    }
    return biases;
}

void read_stops(const JsonField& field, std::vector<std::string>& stops) {
    for (const JsonField& stop : field.is_string() ? std::vector{field} : field.elements()) {
        if (stop.string().size() > max_stop_bytes) refuse("{} is longer than {} bytes", stop.path(), max_stop_bytes);
        if (!stop.string().empty()) stops.push_back(stop.string());
        if (stops.size() > max_stops) refuse("{} has more than {} strings", field.path(), max_stops);
    }
}

// -1 is no limit, as in llama.cpp.
int read_count(const JsonField& field) {
    const int64_t count = field.integer(-1, INT64_MAX);
    return count < 0 ? INT_MAX : int(std::min<int64_t>(count, INT_MAX));
}

}  // namespace

Request read_request(const JsonField& root, const ServedModel& model, std::optional<text::Conversation> conversation,
                     std::initializer_list<const char*> limit_names, int choices) {
    refuse_foreign_features(root);
    const std::string count = std::to_string(choices);
    for (const char* name : {"n", "best_of"}) refuse_unless(root[name], {count, count + ".0", "1", "1.0"});
    if (conversation) prepare_conversation(root, *conversation);
    Request request{.conversation = std::move(conversation),
                    .thinking_rules = model.defaults.thinking_rules,
                    .choices = choices,
                    .min_tokens = root["min_tokens"].present() ? int(root["min_tokens"].integer(0, INT_MAX)) : 0,
                    .streams = flag_of(root["stream"]),
                    .returns_tokens = flag_of(root["return_tokens"])};
    for (const char* name : {"stop", "stop_sequences"}) read_stops(root[name], request.stops);
    std::vector budgets{root["thinking_budget"], root["thinking_token_budget"], root["thinking_budget_tokens"]};
    if (root["reasoning"].is_object()) budgets.push_back(root["reasoning"]["max_tokens"]);
    if (root["thinking"].is_object()) budgets.push_back(root["thinking"]["budget_tokens"]);
    for (const JsonField& budget : budgets)
        if (budget.present()) request.thinking_rules.budget = read_count(budget);

    engine::Job& job = request.job;
    const text::ChatFormat& format = model.tokenizer.chat_format();
    text::ReplyDefaults advised = format.defaults({}, model.checkpoint);
    advised.max_tokens = raw_default_limit;
    if (request.conversation) advised = format.defaults(*request.conversation, model.checkpoint);
    job.sampling = read_sampling(root, model.defaults, advised);
    job.biases = read_biases(root["logit_bias"], model.tokenizer.size());
    job.uses_cache = flag_of(root["cache_prompt"], true);
    job.speculates = flag_of(root["speculative"], true);
    request.ignores_end = flag_of(root["ignore_eos"]);
    const auto limit = std::ranges::find_if(limit_names, [&](const char* name) { return root[name].present(); });
    job.max_tokens =
        limit != limit_names.end() ? read_count(root[*limit]) : model.defaults.max_tokens.value_or(advised.max_tokens);
    return request;
}

int read_choices(const JsonField& root) { return root["n"].present() ? int(root["n"].integer(1, max_choices)) : 1; }

std::vector<Token> read_token_ids(const JsonField& field, const ServedModel& model) {
    const text::Tokenizer& tokenizer = model.tokenizer;
    // A JsonField for every element would cost more than restoring the prompt from the cache, so they are made only
    // once an element is not a plain valid id.
    std::vector<JsonField> named;
    std::vector<Token> ids;
    for (const Json& id : field.value().get_ref<const Json::array_t&>()) {
        const auto* plain = id.get_ptr<const uint64_t*>();
        const bool valid = plain != nullptr && *plain < uint64_t(tokenizer.size());
        if (!valid && named.empty()) named = field.elements();
        ids.push_back(valid ? Token(*plain) : Token(named[ids.size()].integer(0, tokenizer.size() - 1)));
    }
    return ids;
}

bool flag_of(const JsonField& field, bool if_absent) { return field.present() ? field.boolean() : if_absent; }

void refuse_unless(const JsonField& field, std::initializer_list<std::string_view> harmless) {
    if (!field.present() || std::ranges::count(harmless, python_json(field.value())) > 0) return;
    if (harmless.size() == 0) refuse("{} is not supported", field.path());
    refuse("{} is not supported with any value but {}", field.path(), *harmless.begin());
}

void append_paragraph(std::string& text, std::string_view more) {
    text.append(text.empty() || more.empty() ? "" : "\n\n").append(more);
}

void add_system_text(text::Conversation& conversation, std::string text) {
    if (!text.empty()) conversation.messages.push_back({text::Role::System, std::move(text)});
}

text::Message& assistant_turn(text::Conversation& conversation) {
    std::vector<text::Message>& messages = conversation.messages;
    if (messages.empty() || messages.back().role != text::Role::Assistant) messages.push_back({text::Role::Assistant});
    return messages.back();
}

void prepare_conversation(const JsonField& root, text::Conversation& conversation) {
    std::vector<text::Message>& messages = conversation.messages;
    if (messages.empty() || messages.back().role != text::Role::Assistant) conversation.continue_last = false;
    if (!conversation.continue_last && !flag_of(root["add_generation_prompt"], true))
        refuse(
            "add_generation_prompt can be false only with continue_final_message, or the model would write the user's "
            "turn");
    conversation.reply_follows = true;
    for (text::Message& message : messages)
        if (message.role == text::Role::System || message.from_developer)
            message.content = stable_system_text(message.content);
    // The prompt explains calls only beside a list of tools.
    if (conversation.loaded_tools.size() >= conversation.tools.size()) conversation.loaded_tools.clear();
}

void force_call(text::Conversation& conversation, const std::optional<std::string>& name) {
    if (name) std::erase_if(conversation.tools, [&](const text::Tool& tool) { return tool.name != *name; });
    if (conversation.tools.empty() && name)
        refuse("tool_choice is \"{}\", which is not one of the function tools", printable(*name, 60));
    if (conversation.tools.empty()) refuse("tool_choice is to force a call, but there are no function tools");
    conversation.force_call = true;
}

}  // namespace tandem::server
