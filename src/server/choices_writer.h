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

    ChoicesWriter(const Names& names, const text::JsonField& root, const ServedModel& model, size_t choices);

    void end(const Ending& ending) final;
    void close(const Usage& total) final;
    void heartbeat() final { emit_raw(": heartbeat\n\n"); }
    void fail(const ApiError& error) final { emit("", error_json(Dialect::OpenAi, error)); }

protected:
    [[nodiscard]] const text::Tokenizer& tokenizer() const { return model_.tokenizer; }
    void emit_choice(int index, text::JsonObject choice);
    // The whole choice, or in a stream what its last chunk has. Its index and finish reason are added.
    [[nodiscard]] virtual text::JsonObject last_of(int index) = 0;

private:
    [[nodiscard]] text::JsonObject envelope(const std::vector<text::JsonObject>& choices) const;

    Names names_;
    const ServedModel& model_;
    int64_t created_ = unix_time();
    bool includes_usage_;
    std::vector<text::JsonObject> choices_;
};

// The token's text, or "bytes:\xe2\x82" if it is not valid UTF-8 alone.
std::string token_label(const text::Tokenizer& tokenizer, Token token);

}  // namespace tandem::server
