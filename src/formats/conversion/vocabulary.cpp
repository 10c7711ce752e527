#include "formats/conversion/vocabulary.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/json_file.h"
#include "base/read.h"
#include "formats/safetensors/checkpoint.h"

namespace tandem::conversion {
namespace {

// The values of tokenizer.ggml.token_type.
constexpr int32_t normal_token = 1, control_token = 3, user_defined_token = 4, unused_token = 5;

struct Tokens {
    std::vector<std::string> texts;
    std::vector<int32_t> types;
};

bool flag_or(const JsonField& field, bool if_absent) { return field.present() ? field.boolean() : if_absent; }

// Returns whether a pre-tokenizer splits by GPT-2's pattern and does nothing else.
bool is_byte_level(const JsonField& step) {
    return step["type"].string_or("") == "ByteLevel" && flag_or(step["use_regex"], true) &&
           !flag_or(step["add_prefix_space"], true);
}

bool splits_digits(const JsonField& step) {
    return step["type"].string_or("") == "Digits" && flag_or(step["individual_digits"], false);
}

// llama.cpp's converter guesses the name from the tokens of a sample text. Reading the definition is exact.
std::string_view pre_tokenizer_name(const JsonField& definition) {
    const bool is_sequence = definition["type"].string_or("") == "Sequence";
    const std::vector<JsonField> steps = is_sequence ? definition["pretokenizers"].elements() : std::vector{definition};
    if (steps.size() == 1 && is_byte_level(steps[0])) return "gpt-2";
    if (steps.size() == 2 && splits_digits(steps[0]) && is_byte_level(steps[1])) return "refact";
    refuse("pre_tokenizer is not supported: it must be ByteLevel without a prefix space, alone or after Digits");
}

void check_plain_bpe(const JsonField& tokenizer) {
    const JsonField model = tokenizer["model"];
    if (model["type"].string() != "BPE") model["type"].refuse_as_not("\"BPE\"");
    if (tokenizer["normalizer"].present()) refuse("a normalizer is not supported");
    for (const char* key : {"byte_fallback", "ignore_merges"})
        if (flag_or(model[key], false)) model[key].refuse_as_not("false");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"})
        if (!model[key].string_or("").empty()) model[key].refuse_as_not("empty");
}

Tokens read_tokens(const JsonField& tokenizer, uint32_t size) {
    Tokens tokens{std::vector<std::string>(size), std::vector(size, unused_token)};
    const auto put = [&](const JsonField& id_field, std::string_view text, int32_t type) {
        const int64_t id = id_field.integer(0, int64_t{size} - 1);
        if (text.empty()) refuse("the token {} is empty", id);
        if (tokens.types[id] != unused_token && tokens.texts[id] != text)
            refuse("the tokens '{}' and '{}' both have the id {}", printable(tokens.texts[id]), printable(text), id);
        tokens.texts[id] = text;
        tokens.types[id] = type;
    };
    const JsonField vocabulary = tokenizer["model"]["vocab"];
    if (!vocabulary.is_object()) vocabulary.refuse_as_not("an object");
    for (const auto& [text, id] : vocabulary.members()) put(id, text, normal_token);
    for (const JsonField& added : tokenizer["added_tokens"].elements()) {
        const std::string& text = added["content"].string();
        // Publishers often leave a chat marker such as <|tool_call|> unflagged, and llama.cpp makes it a control token.
        const bool is_control = flag_or(added["special"], false) || (text.starts_with("<|") && text.ends_with("|>"));
        put(added["id"], text, is_control ? control_token : user_defined_token);
    }
    for (uint32_t id = 0; id < size; ++id)
        if (tokens.types[id] == unused_token) tokens.texts[id] = fmt::format("[PAD{}]", id);
    return tokens;
}

// Older files spell a merge "a b", as GGUF does, and newer ones ["a", "b"].
std::vector<std::string> read_merges(const JsonField& list) {
    if (!list.is_array()) list.refuse_as_not("an array");
    std::vector<std::string> merges;
    for (const JsonField& merge : list.elements()) {
        const std::vector<JsonField> pair = merge.is_string() ? std::vector<JsonField>() : merge.elements();
        merges.push_back(pair.size() == 2 ? pair[0].string() + " " + pair[1].string() : merge.string());
        if (std::ranges::count(merges.back(), ' ') != 1) merge.refuse_as_not("two tokens");
    }
    return merges;
}

void add_special_tokens(const JsonField& config, const Tokens& tokens, gguf::Metadata& metadata) {
    for (const auto& [key, role] : {std::pair("bos_token", "bos"), std::pair("eos_token", "eos"),
                                    std::pair("unk_token", "unknown"), std::pair("pad_token", "padding")}) {
        const JsonField token = config[key].is_object() ? config[key]["content"] : config[key];
        if (!token.present()) continue;
        const auto found = std::ranges::find(tokens.texts, token.string());
        if (found == tokens.texts.end()) token.refuse_as_not("a token of the vocabulary");
        metadata.set(fmt::format("tokenizer.ggml.{}_token_id", role), uint32_t(found - tokens.texts.begin()));
    }
    for (const char* key : {"add_bos_token", "add_eos_token"})
        if (config[key].present()) metadata.set(fmt::format("tokenizer.ggml.{}", key), config[key].boolean());
}

// The field holds one template, or a list of named ones.
void add_chat_templates(const JsonField& field, gguf::Metadata& metadata) {
    if (field.is_string()) return metadata.set("tokenizer.chat_template", field.string());
    for (const JsonField& named : field.elements())
        if (named["name"].string() == "default") metadata.set("tokenizer.chat_template", named["template"].string());
}

}  // namespace

void add_vocabulary(const std::filesystem::path& folder, uint32_t size, gguf::Metadata& metadata) {
    using namespace safetensors;
    Tokens tokens;
    read_json_object(folder / tokenizer_file, max_text_file_bytes, [&](const JsonField& tokenizer) {
        check_plain_bpe(tokenizer);
        metadata.set("tokenizer.ggml.model", "gpt2");
        metadata.set("tokenizer.ggml.pre", pre_tokenizer_name(tokenizer["pre_tokenizer"]));
        metadata.set("tokenizer.ggml.add_space_prefix", false);
        tokens = read_tokens(tokenizer, size);
        metadata.set("tokenizer.ggml.tokens", tokens.texts);
        metadata.set("tokenizer.ggml.token_type", tokens.types);
        metadata.set("tokenizer.ggml.merges", read_merges(tokenizer["model"]["merges"]));
    });
    read_json_object(folder / tokenizer_config_file, max_text_file_bytes, [&](const JsonField& config) {
        add_special_tokens(config, tokens, metadata);
        add_chat_templates(config["chat_template"], metadata);
    });
    if (is_present(folder / template_file))
        metadata.set("tokenizer.chat_template", read_text(folder / template_file, max_text_file_bytes));
}

}  // namespace tandem::conversion
