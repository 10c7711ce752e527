// The state machine behind ReplyParser. This base class decodes UTF-8, finds stop strings and gathers events, and each
// chat format derives from it to read its own markup.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tandem/text/reply_parser.h"
#include "tandem/text/utf8_stream.h"
#include "text/stop_finder.h"

namespace tandem::text {

// A reader sees characters and control tokens, never the cuts between ordinary tokens. Readers can be copied and
// compared, so that a test can show that those cuts do not affect the state.
class ReplyReader {
public:
    virtual ~ReplyReader() = default;
    [[nodiscard]] virtual std::unique_ptr<ReplyReader> clone() const = 0;

    // Reads the bytes of an ordinary token.
    void bytes(std::string_view bytes) { read(utf8_.push(bytes)); }
    // Reads an added token. One that means nothing to the format is dropped.
    virtual void control(std::string_view spelling) = 0;
    // Releases the text that was held back.
    virtual void finish() = 0;

    // Returns the events since the last call, with neighbours of one kind joined.
    [[nodiscard]] std::vector<ReplyEvent> take_events();

    // Whether later input would be discarded.
    [[nodiscard]] virtual bool done() const = 0;
    [[nodiscard]] virtual bool reasoning_open() const = 0;
    [[nodiscard]] const std::optional<std::string>& matched_stop() const { return stops_.match(); }

    bool operator==(const ReplyReader&) const = default;

protected:
    explicit ReplyReader(std::vector<std::string> stops) : stops_(std::move(stops)) {}
    ReplyReader(const ReplyReader&) = default;
    ReplyReader& operator=(const ReplyReader&) = default;

    // `character` is one whole character. None comes once the reader is done.
    virtual void read_character(std::string_view character) = 0;
    // Reads U+FFFD if a character is still incomplete.
    void end_character() { read(utf8_.finish()); }

    void emit(ReplyEvent::Kind kind, std::string_view text);
    void emit_call_end() { events_.push_back({ReplyEvent::Kind::CallEnd}); }
    // Emits content up to the first stop string, and holds back what may be the start of one.
    void emit_content(std::string_view text) { emit(ReplyEvent::Kind::Content, stops_.push(text)); }
    // Emits what emit_content held back.
    void end_content() { emit(ReplyEvent::Kind::Content, stops_.finish()); }

private:
    void read(std::string_view text);

    Utf8Stream utf8_;
    StopFinder stops_;
    std::vector<ReplyEvent> events_;
};

}  // namespace tandem::text
