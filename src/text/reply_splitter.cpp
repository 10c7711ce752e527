#include "text/reply_splitter.h"

#include <utility>

#include "text/markup.h"

namespace tandem::text {

ReplySplitter::ReplySplitter(const Tokenizer& tokenizer, bool reasoning_open)
    : tokenizer_(tokenizer),
      detokenizer_(tokenizer),
      think_close_(tokenizer.added_token(markup::kThinkClose)),
      reasoning_open_(reasoning_open) {}

ReplyDelta ReplySplitter::push(Token token) {
    if (token == think_close_ && reasoning_open_) {
        ReplyDelta rest = finish();
        reasoning_open_ = false;
        return rest;
    }
    if (tokenizer_.is_added(token)) return {};
    return as_current_kind(detokenizer_.push(token));
}

ReplyDelta ReplySplitter::finish() { return as_current_kind(detokenizer_.finish()); }

ReplyDelta ReplySplitter::as_current_kind(std::string text) const {
    return reasoning_open_ ? ReplyDelta{std::move(text), {}} : ReplyDelta{{}, std::move(text)};
}

}  // namespace tandem::text
