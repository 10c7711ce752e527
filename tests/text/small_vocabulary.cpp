#include "small_vocabulary.h"

#include <cstdint>

namespace tandem::test {
namespace {

gguf::Metadata vocabulary_of(const std::vector<std::string>& control, const std::vector<std::string>& defined,
                             const std::vector<std::string>& merges) {
    constexpr int32_t normal_type = 1;
    constexpr int32_t control_type = 3;
    constexpr int32_t user_defined = 4;

    std::vector<std::string> tokens;
    for (int byte = 0, stand_in = 0x100; byte < 256; ++byte) {
        const int c = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? stand_in++ : byte;
        tokens.push_back(c < 0x80 ? std::string{static_cast<char>(c)}
                                  : std::string{static_cast<char>(0xc0 + c / 64), static_cast<char>(0x80 + c % 64)});
    }
    std::vector<int32_t> types(tokens.size(), normal_type);
    tokens.insert(tokens.end(), control.begin(), control.end());
    types.resize(tokens.size(), control_type);
    tokens.insert(tokens.end(), defined.begin(), defined.end());
    types.resize(tokens.size(), user_defined);
    for (std::string merge : merges) {
        std::erase(merge, ' ');
        tokens.push_back(merge);
    }
    types.resize(tokens.size(), normal_type);

    gguf::Metadata metadata;
    metadata.set("tokenizer.ggml.model", std::string("gpt2"));
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
    metadata.set("tokenizer.ggml.merges", merges);
    metadata.set("tokenizer.ggml.eos_token_id", uint32_t{eos_token});
    return metadata;
}

}  // namespace

gguf::Metadata small_vocabulary(const std::vector<std::string>& merges) {
    gguf::Metadata metadata = vocabulary_of({"[bos]", "[eos]", "<｜User｜>", "<｜Assistant｜>"},
                                            {"<think>", "</think>", "｜DSML｜", "<é>", "<é> <long>"}, merges);
    metadata.set("tokenizer.ggml.pre", std::string("joyai-llm"));
    metadata.set("tokenizer.ggml.bos_token_id", uint32_t{bos_token});
    return metadata;
}

gguf::Metadata small_granite_vocabulary(const std::vector<std::string>& merges) {
    gguf::Metadata metadata = vocabulary_of(
        {"<fim_pad>", "[eos]", "<|start_of_role|>", "<|end_of_role|>", "<fim_prefix>", "<fim_suffix>", "<|tool_call|>"},
        {"<é>", "<é> <long>"}, merges);
    metadata.set("general.architecture", std::string("granitemoe"));
    metadata.set("tokenizer.ggml.pre", std::string("refact"));
    metadata.set("tokenizer.ggml.bos_token_id", uint32_t{eos_token});
    return metadata;
}

std::vector<text::Token> byte_tokens(std::string_view text) {
    std::vector<text::Token> tokens;
    for (const char byte : text) tokens.push_back(static_cast<uint8_t>(byte));
    return tokens;
}

std::vector<std::string_view> pieces_of(text::Pretokenizer pretokenize, std::string_view text) {
    std::vector<std::string_view> pieces;
    pretokenize(text, [&](std::string_view piece) { pieces.push_back(piece); });
    return pieces;
}

}  // namespace tandem::test
