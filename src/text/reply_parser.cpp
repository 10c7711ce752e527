#include "tandem/text/reply_parser.h"

#include <utility>

#include "text/markup.h"
#include "text/reply_reader.h"

namespace tandem::text {

class ReplyParser::Machine {
public:
    Tokenizer tokenizer;
    Token think_close;
    ReplyReader reader;
    int reasoning_tokens = 0;
};

ReplyParser::ReplyParser(const Tokenizer& tokenizer, const Prompt& prompt, const std::vector<Tool>& tools,
                         std::vector<std::string> stops)
    : machine_(std::make_unique<Machine>(Machine{tokenizer, tokenizer.added_token(markup::kThinkClose),
                                                 ReplyReader(prompt, tools, std::move(stops))})) {}

ReplyParser::ReplyParser(const ReplyParser& other) : machine_(std::make_unique<Machine>(*other.machine_)) {}
ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

ReplyParser& ReplyParser::operator=(ReplyParser other) noexcept {
    machine_ = std::move(other.machine_);
    return *this;
}

std::vector<ReplyEvent> ReplyParser::push(Token token) {
    auto& [tokenizer, think_close, reader, reasoning_tokens] = *machine_;
    if (!tokenizer.is_added(token)) {
        reader.bytes(tokenizer.bytes(token));
    } else if (token == think_close) {
        reader.think_close();
    } else if (tokenizer.bytes(token) == markup::kDsml) {
        reader.dsml();
    }
    if (reader.reasoning_open() && token != tokenizer.eos()) ++reasoning_tokens;
    return reader.take_events();
}

std::vector<ReplyEvent> ReplyParser::finish() {
    machine_->reader.finish();
    return machine_->reader.take_events();
}

bool ReplyParser::done() const { return machine_->reader.done(); }

const std::optional<std::string>& ReplyParser::matched_stop() const { return machine_->reader.matched_stop(); }

bool ReplyParser::reasoning_open() const { return machine_->reader.reasoning_open(); }

int ReplyParser::reasoning_tokens() const { return machine_->reasoning_tokens; }

}  // namespace tandem::text
