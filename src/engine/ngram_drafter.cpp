// The drafter of `--draft ngram`, also known as prompt lookup.
#include "tandem/engine/drafts.h"

namespace tandem::engine {

Draft draft_from_context(std::span<const text::Token> text) {
    constexpr size_t longest_match = 32;
    size_t best = 0, follows = 0;
    for (size_t end = text.size(); end-- > 1 && best < longest_match;) {
        size_t length = 0;
        while (length < end && length < longest_match && text[end - 1 - length] == text[text.size() - 1 - length])
            ++length;
        if (length <= best) continue;
        best = length;
        follows = end;
    }
    Draft draft;
    for (size_t i = 0; best > 0 && i + 1 < max_draft_width; ++i) {
        // A match that runs into the end repeats with its period.
        draft.tokens.push_back(text[follows + i % (text.size() - follows)]);
        draft.confidences.push_back(float(best + i) / float(best + i + 3));
    }
    return draft;
}

}  // namespace tandem::engine
