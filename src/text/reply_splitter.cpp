#include "text/reply_splitter.h"

namespace tandem::text {
namespace {

ReplyDelta delta_of(const std::vector<ReplyEvent>& events) {
    ReplyDelta delta;
    for (const auto& [kind, text] : events) {
        (kind == ReplyEvent::Kind::Reasoning ? delta.reasoning : delta.content) += text;
    }
    return delta;
}

}  // namespace

ReplySplitter::ReplySplitter(const Tokenizer& tokenizer, bool reasoning_open)
    : parser_(tokenizer, {.reasoning_open = reasoning_open}, {}, {}) {}

ReplyDelta ReplySplitter::push(Token token) { return delta_of(parser_.push(token)); }

ReplyDelta ReplySplitter::finish() { return delta_of(parser_.finish()); }

}  // namespace tandem::text
