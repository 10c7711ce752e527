// One request to a scheduler, and what comes back.
#pragma once

#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/engine/session.h"
#include "tandem/text/guide.h"

namespace tandem::engine {

constexpr int max_alternatives = 20;

struct TokenBias {
    Token token;
    float added;  // to its logit
};

struct Job {
    std::string name{};  // for the log
    std::vector<Token> prompt{};
    int shared_length = 0;   // of a start that other conversations will have too: the system text and the tools
    bool uses_cache = true;  // false neither reads nor writes the prefix cache

    Sampling sampling{};
    std::vector<TokenBias> biases{};
    int max_tokens = std::numeric_limits<int>::max();  // 0 only prefills. The context may lower it
    std::optional<Token> end_token{};
    std::shared_ptr<text::Guide> guide{};  // used on the scheduler's thread
    bool speculates = true;                // false decodes one token a step, whatever the engine's drafter

    // Asks for log-probabilities, each with so many of the most likely tokens.
    std::optional<int> alternatives{};
    bool scores_prompt = false;  // the prompt's too, from its second token. It is then computed anew
};

struct Likelihood {
    Token token = 0;
    float log_probability = 0;  // of the model's own distribution, before biases, penalties and temperature
};

struct ScoredToken : Likelihood {
    std::vector<Likelihood> alternatives{};  // most likely first
};

// With the `alternatives` most likely tokens.
TANDEM_API ScoredToken score(std::span<const float> logits, Token token, int alternatives);

// By the engine's own clock.
struct Outcome {
    Stop stop = Stop::Cancelled;    // also when the listener ended it
    std::string error{};            // not empty if the run failed
    int cached = 0, prefilled = 0;  // of the prompt's tokens
    int generated = 0;              // with the end token
    int decode_steps = 0;
    double queue_seconds = 0;
    double prefill_seconds = 0;  // from leaving the queue to the first token
    double decode_seconds = 0;   // from the first token to the last
    DraftReport draft{};
};

// Called on the scheduler's thread, where every other request waits for it. An exception fails only its own job.
class TANDEM_API Listener {
public:
    virtual ~Listener() = default;

    // The prefill begins, after so many tokens from the cache.
    virtual void on_start(int /*cached*/) {}
    virtual void on_prompt_token(const ScoredToken& /*scored*/) {}
    // The end token comes here too. False makes this token the last. It has scores only if the job asked for them.
    virtual bool on_token(const ScoredToken& scored) = 0;
    // Exactly once for each job that was accepted, and last.
    virtual void on_end(const Outcome& outcome) = 0;
};

}  // namespace tandem::engine
