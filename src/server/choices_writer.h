// What /v1/chat/completions and /v1/completions share: an envelope around `choices`.
#pragma once

#include "server/reply.h"
#include "server/request.h"

namespace tandem::server {

class ChoicesWriter : public ReplyWriter {
public:
    struct Names {
        const char *id_prefix, *object, *chunk_object;
    };

    ChoicesWriter(const Names& names, const JsonField& root, const ServedModel& model, size_t choices);

    void end(const Ending& ending) final;
    void close(const Usage& total) final;
    void heartbeat() final { emit_raw(": heartbeat\n\n"); }
    void fail(const ApiError& error) final { emit("", error_json(Dialect::OpenAi, error)); }

protected:
    [[nodiscard]] const text::Tokenizer& tokenizer() const { return model_.tokenizer; }
    void emit_choice(int index, JsonObject choice);
    // Returns the whole choice, or in a stream its last chunk's part. The caller adds the index and finish reason.
    [[nodiscard]] virtual JsonObject last_of(int index) = 0;

private:
    [[nodiscard]] JsonObject envelope(const std::vector<JsonObject>& choices) const;

    Names names_;
    const ServedModel& model_;
    int64_t created_ = unix_time();
    bool includes_usage_;
    std::vector<JsonObject> choices_;
};

// Returns the token's text, or "bytes:\xe2\x82" if it is not valid UTF-8 alone.
std::string token_label(const text::Tokenizer& tokenizer, Token token);

}  // namespace tandem::server
