// Small vocabularies whose tokens span the boundaries of JSON and of the markup, and ways to drive a guide with them.
#pragma once

#include <random>

#include "tandem/grammar/reply_guide.h"
#include "text/small_vocabulary.h"

namespace tandem::test {

inline std::vector<std::string> joint_merges() {
    return {"\" :", "\": Ġ", "\" ,", "\" }",  "{ \"", "} }", "] ,", "< /", ". </", "\" >", "\"> Ċ", "Ċ Ċ",
            "Ċ Ġ",  "Ã ©",   "© \"", "\\ \"", "\\ u", "1 0", "0 .", "5 ,", "a b",  "t r",  "tr u",  "tru e"};
}

inline const text::Tokenizer& joint_tokenizer() {
    static const text::Tokenizer tokenizer(small_vocabulary(joint_merges()));
    return tokenizer;
}

inline const text::Tokenizer& joint_granite_tokenizer() {
    static const text::Tokenizer tokenizer = [] {
        std::vector<std::string> merges = joint_merges();
        merges.insert(merges.end(), {"> [", ">[ {", "} ]", ". <"});
        return text::Tokenizer(small_granite_vocabulary(merges));
    }();
    return tokenizer;
}

inline std::shared_ptr<text::Guide> guide_for(const text::Conversation& conversation, const text::Prompt& prompt = {},
                                              const grammar::ThinkingRules& thinking = {}) {
    static const grammar::GuideMaker maker(joint_tokenizer());
    return maker.make(conversation, prompt, thinking);
}

// Whether the guide keeps every token of `output`, cut at random into the vocabulary's tokens.
inline bool keeps(text::Guide& guide, std::string_view output, unsigned seed = 0,
                  const text::Tokenizer& tokenizer = joint_tokenizer()) {
    std::mt19937 random(seed);
    while (!output.empty()) {
        text::Token token = static_cast<uint8_t>(output.front());
        for (text::Token longer = bos_token; longer < tokenizer.size(); ++longer) {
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
