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

namespace tandem::engine {

struct Runtime;  // opaque
using text::Token;

// The raw logits after the token at `position`. They are valid only during the call, which must not use the engine.
using LogitsCallback = std::function<void(int position, std::span<const float> logits)>;
// Called after each chunk, when the session holds `done` of the prompt's tokens. False cancels the rest.
using ChunkCallback = std::function<bool(int done, int total)>;

struct PrefillRequest {
    std::vector<int> cuts{};  // lengths at which a chunk must end, as for a snapshot
    ChunkCallback on_chunk{};
    LogitsCallback on_logits{};  // without it the output head does not run
    int logits_from = 0;         // the first position that it is called for
};

struct PrefillReport {
    int reused = 0;  // tokens that the session already held, or that the prefix cache had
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
    Drafter drafter{};                      // replaces the engine's drafter
    std::vector<Token> end_tokens{};        // each ends the answer as `end_token` does

    // Reads and writes a prefix cache in host memory, which the engine's sessions share. The other two are as in Job.
    bool uses_cache = false;
    int shared_length = 0;
    std::vector<int> message_starts{};
};

enum class Stop { EndToken, MaxTokens, ContextFull, Cancelled };

struct DraftReport {
    int steps = 0;                  // steps that verified at least one draft token
    int offered = 0, accepted = 0;  // draft tokens
};

struct Generation {
    std::vector<Token> tokens;  // including the end token, if there was one
    Stop stop = Stop::Cancelled;
    PrefillReport prefill;  // its time includes sampling the first token
    int decode_steps = 0;
    double decode_seconds = 0;  // without the callback's time
    DraftReport draft;
};

// A refused call leaves the session as it was.
class TANDEM_API Session {
public:
    // Internal, and public only because it was in 0.1: use Engine::open_session.
    explicit Session(std::shared_ptr<Runtime> runtime);
    Session(Session&&) noexcept;
    Session& operator=(Session&&) = delete;
    ~Session();

    [[nodiscard]] std::span<const Token> tokens() const;
    [[nodiscard]] int length() const { return int(tokens().size()); }

    // A session can always be emptied, and can roll back up to `max_step_rows` from the greatest length that it has had
    // since then.
    [[nodiscard]] bool can_truncate(int length) const;
    void truncate(int length);

    // Makes the session hold exactly `prompt`, reusing the prefix that it already holds if it can roll back to there.
    // So a cancelled call keeps its work, and the same call again continues from it.
    PrefillReport prefill(std::span<const Token> prompt, const PrefillRequest& request = {});

    // Appends 1 to `max_decode_rows` tokens in one step. Gives the token sampled after each, valid until the next step.
    std::span<const Token> decode(std::span<const Token> tokens, const Sampling& sampling = {},
                                  const LogitsCallback& on_logits = {});

    // Prefills and then decodes. Afterwards the session holds the prompt and every generated token but the last.
    Generation generate(std::span<const Token> prompt, const GenerateRequest& request);

    // A benchmark hook, kept from 0.1. Like `decode`, but the model's drafter then continues from the last accepted
    // row.
    std::span<const Token> decode_and_draft(std::span<const Token> tokens, const Sampling& sampling, Draft& draft);

private:
    struct TANDEM_HIDDEN Implementation;
    std::unique_ptr<Implementation> self_;
};

}  // namespace tandem::engine
