#include "server/reply_listener.h"

#include <algorithm>

namespace tandem::server {
namespace {

using Kind = text::ReplyEvent::Kind;

std::vector<text::ReplyEvent> as_content(std::string text) {
    if (text.empty()) return {};
    return {{Kind::Content, std::move(text)}};
}

}  // namespace

ReplyListener::ReplyListener(const text::Tokenizer& tokenizer, const Request& request, const text::Prompt& prompt,
                             int choice, Outlets outlets)
    : outlets_(std::move(outlets)),
      end_tokens_(prompt.end_tokens),
      ignores_end_(request.ignores_end),
      scores_(request.job.alternatives.has_value()),
      raw_text_(tokenizer),
      raw_stops_(request.stops),
      ending_{.choice = choice, .usage = {.prompt = int(prompt.ids.size())}} {
    if (request.conversation) parser_.emplace(tokenizer, prompt, request.conversation->tools, request.stops);
    if (request.returns_tokens) ending_.tokens.emplace();
}

void ReplyListener::on_prompt_token(const engine::ScoredToken& scored) {
    deliver({.scored = scored, .part = Update::Part::Prompt});
}

bool ReplyListener::on_token(const engine::ScoredToken& scored) {
    if (ending_.tokens) ending_.tokens->push_back(scored.token);
    Update update{.part = parser_ && parser_->reasoning_open() ? Update::Part::Reasoning : Update::Part::Answer};
    if (scores_) update.scored = scored;
    const bool is_end = std::ranges::count(end_tokens_, scored.token) > 0;
    if (is_end && !ignores_end_) ending_.within_reasoning = update.part == Update::Part::Reasoning;
    update.events = parse(scored.token, is_end);
    deliver(std::move(update));
    ended_itself_ = stopped() || (is_end && !ignores_end_);
    return !ended_itself_;
}

std::vector<text::ReplyEvent> ReplyListener::parse(Token token, bool is_end) {
    if (is_end && parser_ && ignores_end_) return {};
    if (parser_) return parser_->push(token);
    if (is_end && !ignores_end_) return {};
    return as_content(raw_stops_.push(raw_text_.push(token)));
}

bool ReplyListener::stopped() const {
    if (!parser_) return raw_stops_.found();
    return ignores_end_ ? parser_->matched_stop().has_value() : parser_->done();
}

void ReplyListener::deliver(Update update) {
    for (const text::ReplyEvent& event : update.events) {
        calls_begun_ += event.kind == Kind::CallBegin;
        calls_ended_ += event.kind == Kind::CallEnd;
    }
    update.choice = ending_.choice;
    if (update.scored || !update.events.empty()) outlets_.on_update(std::move(update));
}

// A call that was cut off must not be run, whatever cut it, and `length` is the only reason that tells clients so.
Finish ReplyListener::finish() const {
    if (ending_.stop_string || raw_stops_.found()) return Finish::StopString;
    if (calls_begun_ > calls_ended_ || !ended_itself_) return Finish::Length;
    return calls_ended_ > 0 ? Finish::Calls : Finish::End;
}

void ReplyListener::on_end(const engine::Outcome& outcome) {
    if (parser_) {
        deliver({.events = parser_->finish()});
        ending_.stop_string = parser_->matched_stop();
        ending_.usage.reasoning = parser_->reasoning_tokens();
    } else {
        const std::string rest = raw_stops_.push(raw_text_.finish());
        deliver({.events = as_content(rest + raw_stops_.finish())});
    }
    ending_.finish = finish();
    ending_.usage.engine = outcome;
    outlets_.on_end(std::move(ending_));
}

}  // namespace tandem::server
