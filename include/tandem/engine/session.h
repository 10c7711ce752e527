// One sequence of tokens on a loaded model, and the ways to extend it.
#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tandem/base/export.h"
#include "tandem/engine/drafts.h"
#include "tandem/engine/options.h"
#include "tandem/text/token.h"

namespace tandem::models {
class Sequence;
}

namespace tandem::engine {

struct Runtime;
using text::Token;

// The raw logits after the token at `position`. They last for the call, which must not use the engine.
using LogitsCallback = std::function<void(int position, std::span<const float> logits)>;
// After each chunk, when the session holds `done` of the prompt's tokens. False cancels the rest.
using ChunkCallback = std::function<bool(int done, int total)>;

struct PrefillRequest {
    std::vector<int> cuts{};  // lengths at which a chunk must end, as for a snapshot
    ChunkCallback on_chunk{};
    LogitsCallback on_logits{};  // without it the output head does not run
    int logits_from = 0;         // the first position that it is called for
};

struct PrefillReport {
    int reused = 0;  // tokens that the session already held
    int computed = 0;
    int chunks = 0;
    bool cancelled = false;
    double seconds = 0;
};

struct GenerateRequest {
    Sampling sampling{};
    int max_tokens = std::numeric_limits<int>::max();
    std::optional<Token> end_token{};
    ChunkCallback on_chunk{};
    std::function<bool(Token)> on_token{};  // false cancels the rest
    Drafter drafter{};                      // in place of the engine's
};

enum class Stop { EndToken, MaxTokens, ContextFull, Cancelled };

struct DraftReport {
    int steps = 0;  // that verified any
    int offered = 0, accepted = 0;
};

struct Generation {
    std::vector<Token> tokens;  // with the end token, if that came
    Stop stop = Stop::Cancelled;
    PrefillReport prefill;  // which gives the first token
    int decode_steps = 0;
    double decode_seconds = 0;  // without the callback's time
    DraftReport draft;
};

// A refused call leaves the session as it was.
class TANDEM_API Session {
public:
    explicit Session(std::shared_ptr<Runtime> runtime);
    Session(Session&&) noexcept;
    Session& operator=(Session&&) = delete;
    ~Session();

    [[nodiscard]] std::span<const Token> tokens() const;
    [[nodiscard]] int length() const { return int(tokens().size()); }

    // A session can return to 0, or to within `max_step_rows` of the furthest that it has been since.
    [[nodiscard]] bool can_truncate(int length) const;
    void truncate(int length);

    // Makes the session hold exactly `prompt`, computing only what follows the prefix that they share if it can return
    // there. So what a cancelled call did is kept, and the same call again continues from it.
    PrefillReport prefill(std::span<const Token> prompt, const PrefillRequest& request = {});

    // Appends 1 to `max_step_rows` tokens in one step. Gives the token drawn after each, valid until the next step.
    std::span<const Token> decode(std::span<const Token> tokens, const Sampling& sampling = {},
                                  const LogitsCallback& on_logits = {});

    // The same, and then the model's drafter continues from the last of the rows that the draws confirm.
    std::span<const Token> decode_and_draft(std::span<const Token> tokens, const Sampling& sampling, Draft& draft);

    // Prefills and then answers. The session ends up holding the prompt and all of the answer but its last token.
    Generation generate(std::span<const Token> prompt, const GenerateRequest& request);

private:
    // Computes at least the positions from `needed_from`. Gives the rows of the last chunk through `last_rows`.
    PrefillReport run_chunks(std::span<const Token> prompt, const PrefillRequest& request, int needed_from,
                             int& last_rows);

    std::shared_ptr<Runtime> runtime_;
    std::unique_ptr<models::Sequence> sequence_;
};

}  // namespace tandem::engine
