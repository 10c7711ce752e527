#include "small_vocabulary.h"

#include <cstdint>

namespace tandem::test {

gguf::Metadata small_vocabulary(const std::vector<std::string>& merges) {
    constexpr int32_t kNormal = 1;
    constexpr int32_t kControl = 3;
    constexpr int32_t user_defined = 4;

    std::vector<std::string> tokens;
    for (int byte = 0, stand_in = 0x100; byte < 256; ++byte) {
        const int c = byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173 ? stand_in++ : byte;
        tokens.push_back(c < 0x80 ? std::string{static_cast<char>(c)}
                                  : std::string{static_cast<char>(0xc0 + c / 64), static_cast<char>(0x80 + c % 64)});
    }
    std::vector<int32_t> types(tokens.size(), kNormal);
    tokens.insert(tokens.end(), {"[bos]", "[eos]", "<｜User｜>", "<｜Assistant｜>"});
    types.resize(tokens.size(), kControl);
    tokens.insert(tokens.end(), {"<think>", "</think>", "｜DSML｜", "<é>", "<é> <long>"});
    types.resize(tokens.size(), user_defined);
    for (std::string merge : merges) {
        std::erase(merge, ' ');
        tokens.push_back(merge);
    }
    types.resize(tokens.size(), kNormal);

    gguf::Metadata metadata;
    metadata.set("tokenizer.ggml.model", std::string("gpt2"));
    metadata.set("tokenizer.ggml.pre", std::string("joyai-llm"));
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", types);
    metadata.set("tokenizer.ggml.merges", merges);
    metadata.set("tokenizer.ggml.bos_token_id", uint32_t{kBos});
    metadata.set("tokenizer.ggml.eos_token_id", uint32_t{kEos});
    return metadata;
}

std::vector<text::Token> byte_tokens(std::string_view text) {
    std::vector<text::Token> tokens;
    for (const char byte : text) tokens.push_back(static_cast<uint8_t>(byte));
    return tokens;
}

}  // namespace tandem::test
