// Shows an answer: as a stream with a closing line of timings, or as one JSON object.
#pragma once

#include <string>

#include "tandem/engine/session.h"
#include "text/reply_splitter.h"

namespace tandem::cli {

// The content streams to standard output and the reasoning to standard error, so a redirected answer is only that.
class AnswerView {
public:
    explicit AnswerView(bool json) : json_(json) {}

    void add(const text::ReplyDelta& delta);
    void finish(const engine::Generation& generation, size_t prompt_tokens, uint64_t seed, bool at_stop_string);

    [[nodiscard]] const text::ReplyDelta& whole() const { return whole_; }

private:
    void end_reasoning();

    bool json_;
    bool in_reasoning_ = false;
    text::ReplyDelta whole_;
};

}  // namespace tandem::cli
