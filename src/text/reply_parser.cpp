#include "tandem/text/reply_parser.h"

#include <algorithm>
#include <utility>

#include "text/call_repair.h"
#include "text/chat_format.h"

namespace tandem::text {

struct ReplyParser::State {
    Tokenizer tokenizer;
    std::vector<Token> end_tokens;
    std::unique_ptr<ReplyReader> reader;
    CallRepair repair;
    int reasoning_tokens = 0;
};

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt, const std::vector<Tool>& tools,
                         std::vector<std::string> stops)
    : state_(std::make_unique<State>(State{tokenizer, end_tokens(tokenizer),
                                           tokenizer.chat_format().make_reader(prompt, tools, std::move(stops)),
                                           CallRepair(tools)})) {}

ReplyParser::ReplyParser(const ReplyParser& other)
    : state_(std::make_unique<State>(State{other.state_->tokenizer, other.state_->end_tokens,
                                           other.state_->reader->clone(), other.state_->repair,
                                           other.state_->reasoning_tokens})) {}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyParser& ReplyParser::operator=(ReplyParser other) noexcept {
    state_ = std::move(other.state_);
    return *this;
}

std::vector<ReplyEvent> ReplyParser::push(Token token) {
    ReplyReader& reader = *state_->reader;
    const std::string_view bytes = state_->tokenizer.bytes(token);
    state_->tokenizer.is_added(token) ? reader.control(bytes) : reader.bytes(bytes);
    if (reader.reasoning_open() && std::ranges::count(state_->end_tokens, token) == 0) ++state_->reasoning_tokens;
    return state_->repair.filter(reader.take_events(), false);
}

std::vector<ReplyEvent> ReplyParser::finish() {
    state_->reader->finish();
    return state_->repair.filter(state_->reader->take_events(), true);
}

bool ReplyParser::done() const { return state_->reader->done(); }

const std::optional<std::string>& ReplyParser::matched_stop() const { return state_->reader->matched_stop(); }

bool ReplyParser::reasoning_open() const { return state_->reader->reasoning_open(); }

int ReplyParser::reasoning_tokens() const { return state_->reasoning_tokens; }

}  // namespace tandem::text
