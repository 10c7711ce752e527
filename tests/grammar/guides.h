// A small vocabulary whose tokens cross the joints of JSON and of the markup, and ways to drive a guide with it.
#pragma once

#include <random>

#include "tandem/grammar/reply_guide.h"
#include "text/small_vocabulary.h"

namespace tandem::test {

inline const text::Tokenizer& joint_tokenizer() {
    static const text::Tokenizer tokenizer(small_vocabulary(
        {"\" :", "\": Ġ", "\" ,", "\" }",  "{ \"", "} }", "] ,", "< /", ". </", "\" >", "\"> Ċ", "Ċ Ċ",
         "Ċ Ġ",  "Ã ©",   "© \"", "\\ \"", "\\ u", "1 0", "0 .", "5 ,", "a b",  "t r",  "tr u",  "tru e"}));
    return tokenizer;
}

inline std::shared_ptr<text::Guide> guide_for(const text::Conversation& conversation, const text::Prompt& prompt = {},
                                              const grammar::ThinkingRules& thinking = {}) {
    static const grammar::GuideMaker maker(joint_tokenizer());
    return maker.make(conversation, prompt, thinking);
}

// Whether the guide keeps every token of `output`, cut at random into the vocabulary's tokens.
inline bool keeps(text::Guide& guide, std::string_view output, unsigned seed = 0) {
    std::mt19937 random(seed);
    const text::Tokenizer& tokenizer = joint_tokenizer();
    while (!output.empty()) {
        text::Token token = static_cast<uint8_t>(output.front());
        for (text::Token longer = kBos; longer < tokenizer.size(); ++longer) {
            if (output.starts_with(tokenizer.bytes(longer)) && (longer < first_merged || random() % 3 != 0)) {
                token = longer;
                if (longer < first_merged) break;
            }
        }
        if (guide.review(token) != token) return false;
        guide.advance(token);
        output.remove_prefix(tokenizer.bytes(token).size());
    }
    return true;
}

}  // namespace tandem::test
