// The one stream of events that every protocol is written from.
#pragma once

#include "server/api_error.h"
#include "server/identifiers.h"
#include "tandem/engine/job.h"
#include "tandem/text/reply_parser.h"

namespace tandem::server {

// The events that one token produced. The text can lag behind its tokens, since a possible marker or stop string is
// held back.
struct Update {
    enum class Part { Prompt, Reasoning, Answer };

    int choice = 0;
    std::vector<text::ReplyEvent> events{};
    std::optional<engine::ScoredToken> scored{};  // if log-probabilities were asked for
    Part part = Part::Answer;
};

enum class Finish { End, StopString, Calls, Length };

// The token counts of one choice, or the sum of several.
struct Usage {
    int prompt = 0;  // cached tokens included
    int reasoning = 0;
    engine::Outcome engine{};

    void add(const Usage& other);
    // The first token comes with the prefill, so it does not count.
    [[nodiscard]] double decode_rate() const;
};

struct Ending {
    int choice = 0;
    Finish finish = Finish::End;
    std::optional<std::string> stop_string{};
    bool within_reasoning = false;  // the end token came before any answer
    Usage usage{};
    std::optional<std::vector<text::Token>> tokens{};  // if they were asked for
};

// The keys are those of llama.cpp's `timings`.
JsonObject timings_json(const Usage& usage);

// One protocol's form of a reply. A writer gathers the whole reply and, if it streams, writes events on the way, so the
// two forms cannot differ. It gets `open`, updates, one ending for each choice, and then `close`; or `fail` at any
// time.
class ReplyWriter {
public:
    ReplyWriter(std::string_view id_prefix, bool streams) : id_(new_id(id_prefix)), streams_(streams) {}
    virtual ~ReplyWriter() = default;

    virtual void open(int prompt_tokens) = 0;
    virtual void update(const Update& update) = 0;
    virtual void end(const Ending& ending) = 0;
    virtual void close(const Usage& total) = 0;
    // These two are called only for streams.
    virtual void heartbeat() = 0;
    virtual void fail(const ApiError& error) = 0;
    // Whether a refusal belongs in the stream, and not in the status.
    [[nodiscard]] virtual bool streams_refusal(const ApiError& /*error*/) const { return false; }

    [[nodiscard]] const std::string& id() const { return id_; }
    // Returns the events since the last call, or after `close` the body of a reply that is not streamed.
    [[nodiscard]] std::string take() { return std::exchange(output_, {}); }

protected:
    [[nodiscard]] bool streams() const { return streams_; }
    // An event without a name has only its data.
    void emit(std::string_view name, const JsonObject& data);
    void emit_raw(std::string_view text) { output_ += text; }

private:
    std::string id_;
    bool streams_;
    std::string output_;
};

}  // namespace tandem::server
