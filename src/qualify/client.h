// Sends requests to the server under test, on loopback. Anything but a complete response with status 200 fails.
#pragma once

#include <functional>

#include "qualify/evidence.h"
#include "tandem/text/token.h"

namespace tandem::qualify {

// One streamed chat completion.
struct Reply {
    std::string text;  // the content
    std::vector<text::Token> tokens;
    std::string finish_reason;
    int prompt_tokens = 0, cached_tokens = 0, completion_tokens = 0;

    // The engine measures these. The first token comes from the prefill, so decode produces one fewer than the total.
    double prefill_seconds = 0, decode_seconds = 0;
    int decode_steps = 0, drafts_offered = 0, drafts_accepted = 0;
    // The client measures these, from the moment that it sends the request.
    double first_text_seconds = 0, wall_seconds = 0;

    [[nodiscard]] int decoded_tokens() const { return completion_tokens - 1; }
    [[nodiscard]] double engine_rate() const { return decoded_tokens() / decode_seconds; }
    // This rate treats the tokens that arrive with the first text as free, so it is only a diagnostic.
    [[nodiscard]] double client_rate() const { return completion_tokens / (wall_seconds - first_text_seconds); }
    [[nodiscard]] double acceptance() const {
        return drafts_offered > 0 ? double(drafts_accepted) / drafts_offered : 0;
    }
    [[nodiscard]] std::string sha256() const;  // of the text
};

Json get_json(int port, std::string_view path);
// `request` needs only its messages and sampling. `poll` is called while waiting, and may throw to give up.
Reply chat(int port, Json request, const std::function<void()>& poll);

}  // namespace tandem::qualify
