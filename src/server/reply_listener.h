// Turns one job's tokens into the events of a reply. It runs on the scheduler's thread, so it only parses.
#pragma once

#include "server/reply.h"
#include "server/request.h"
#include "tandem/text/detokenizer.h"
#include "text/stop_finder.h"

namespace tandem::server {

class ReplyListener final : public engine::Listener {
public:
    // These are called on the scheduler's thread. `on_end` comes last, also if the run failed.
    struct Outlets {
        std::function<void(Update)> on_update;
        std::function<void(Ending)> on_end;
    };

    // Without a conversation in the request, only the prompt's ids and end tokens are used.
    ReplyListener(const text::Tokenizer& tokenizer, const Request& request, const text::Prompt& prompt, int choice,
                  Outlets outlets);

    void on_prompt_token(const engine::ScoredToken& scored) override;
    bool on_token(const engine::ScoredToken& scored) override;
    void on_end(const engine::Outcome& outcome) override;

private:
    std::vector<text::ReplyEvent> parse(Token token, bool is_end);
    void deliver(Update update);
    [[nodiscard]] bool stopped() const;
    [[nodiscard]] Finish finish() const;

    Outlets outlets_;
    std::vector<Token> end_tokens_;
    bool ignores_end_, scores_;
    std::optional<text::ReplyParser> parser_;
    text::Detokenizer raw_text_;
    text::StopFinder raw_stops_;
    Ending ending_;
    int calls_begun_ = 0, calls_ended_ = 0;
    bool ended_itself_ = false;
};

}  // namespace tandem::server
