#include "models/deepseek4/synthetic/vocabulary.h"

#include <fmt/core.h>

namespace tandem::models::deepseek4 {
namespace {

using synthetic::control_token;
using synthetic::user_defined_token;

struct ChatToken {
    uint32_t offset;
    const char* text;
    int32_t type;
};

constexpr ChatToken chat_tokens[] = {
    {3, "<｜User｜>", control_token},
    {4, "<｜Assistant｜>", control_token},
    {5, "<|EOT|>", control_token},
    {21, "<think>", user_defined_token},
    {22, "</think>", user_defined_token},
    {25, "｜DSML｜", user_defined_token},
    {28, "<｜latest_reminder｜>", control_token},
};

// The template is for other programs that load the file. It has plain turns only, without tools or thinking.
constexpr std::string_view chat_template =
    "{{ bos_token }}{% for m in messages %}"
    "{% if m['role'] == 'user' %}{{ '<｜User｜>' + m['content'] }}"
    "{% elif m['role'] == 'assistant' %}{{ '<｜Assistant｜></think>' + m['content'] + eos_token }}"
    "{% else %}{{ m['content'] }}{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<｜Assistant｜></think>' }}{% endif %}";

}  // namespace

synthetic::Vocabulary make_vocabulary(uint32_t size, ops::deepseek::Version version) {
    const bool real = size == 129280;
    const uint32_t first_added = real ? 128000 : size - 32;
    const uint32_t first_chat = real ? 128800 : first_added;

    synthetic::VocabularyBuilder tokens;
    for (const char* text : {"<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>", "<｜▁pad▁｜>"})
        tokens.add(text, control_token);
    tokens.add_text(first_added);
    while (tokens.size() < size)
        tokens.add(fmt::format("<｜place▁holder▁no▁{}｜>", tokens.size() - first_added), control_token);
    for (const ChatToken& token : chat_tokens) tokens.replace(first_chat + token.offset, token.text, token.type);
    const bool is_v41 = version == ops::deepseek::Version::V41;
    if (is_v41) tokens.replace(real ? first_chat - 1 : first_chat, "<｜System｜>", control_token);

    synthetic::Vocabulary vocabulary = tokens.finish("joyai-llm");
    gguf::Metadata& keys = vocabulary.keys;
    keys.set("tokenizer.ggml.bos_token_id", 0U);
    keys.set("tokenizer.ggml.eos_token_id", 1U);
    keys.set("tokenizer.ggml.padding_token_id", 1U);
    keys.set("tokenizer.ggml.add_bos_token", false);
    keys.set("tokenizer.ggml.add_eos_token", false);
    if (!is_v41) keys.set("tokenizer.chat_template", chat_template);
    return vocabulary;
}

}  // namespace tandem::models::deepseek4
