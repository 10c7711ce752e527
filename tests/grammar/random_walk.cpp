#include "random_walk.h"

#include "base/error.h"
#include "text/chat_format.h"

namespace tandem::test {

std::vector<text::Token> random_walk(text::Guide& guide, const text::Tokenizer& tokenizer, std::mt19937& random,
                                     size_t most) {
    std::vector<text::Token> closers{tokenizer.eos()};
    for (const char* spelling : {"\"", "}", "]", ",", "<", "/", "@", ".", ":", "Z"}) {
        closers.push_back(tokenizer.encode(spelling, text::AddedTokens::Recognised).front());
    }
    closers.push_back(tokenizer.added_token(tokenizer.chat_format().traits().call_token));
    std::vector<text::Token> tokens;
    std::vector<text::Token> allowed;
    std::vector<float> logits;
    while (tokens.size() < most && (tokens.empty() || tokens.back() != tokenizer.eos())) {
        logits.assign(tokenizer.size(), 0);
        guide.mask(logits);
        const auto any = static_cast<text::Token>(random() % logits.size());
        // A mask that runs out of work may leave out tokens of several bytes.
        const bool must_agree = logits[any] == 0 || tokenizer.is_added(any) || tokenizer.bytes(any).size() == 1;
        if (guide.review(any).has_value() != (logits[any] == 0) && must_agree) {
            fail("review and mask differ on token {}", any);
        }

        allowed.clear();
        if (random() % 3 != 0) {
            for (const text::Token closer : closers) {
                if (logits[closer] == 0) allowed.push_back(closer);
            }
        }
        for (text::Token token = allowed.empty() ? tokenizer.size() : 0; token-- > 0;) {
            if (logits[token] == 0) allowed.push_back(token);
        }
        if (allowed.empty()) fail("nothing may follow {}", tokenizer.decode(tokens));
        const text::Token sampled = allowed[random() % allowed.size()];
        if (guide.review(sampled) != sampled) fail("review rejects token {}, which the mask left", sampled);
        guide.advance(sampled);
        tokens.push_back(sampled);
    }
    return tokens;
}

}  // namespace tandem::test
