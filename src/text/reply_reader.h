// The state machine behind ReplyParser. It reads bytes and two markers, and knows nothing of tokens.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tandem/text/reply_parser.h"
#include "tandem/text/utf8_stream.h"
#include "text/call_tag.h"
#include "text/stop_finder.h"

namespace tandem::text {

// A value, so that a test can show that the state after some bytes does not depend on how they were cut.
class ReplyReader {
public:
    ReplyReader(const Prompt& prompt, const std::vector<Tool>& tools, std::vector<std::string> stops);

    void bytes(std::string_view bytes);
    void think_close();
    void dsml();
    void finish();

    // The events since the last call, with neighbours of one kind joined.
    [[nodiscard]] std::vector<ReplyEvent> take_events();

    [[nodiscard]] bool done() const { return place_ == Place::Done; }
    [[nodiscard]] const std::optional<std::string>& matched_stop() const { return stops_.match(); }
    [[nodiscard]] bool reasoning_open() const { return place_ == Place::Reasoning; }

    bool operator==(const ReplyReader&) const = default;

private:
    // Calls is inside the block and outside any value.
    enum class Place { Reasoning, Content, Calls, StringValue, JsonValue, Done };

    [[nodiscard]] bool in_prose() const { return place_ == Place::Reasoning || place_ == Place::Content; }
    [[nodiscard]] bool in_value() const { return place_ == Place::StringValue || place_ == Place::JsonValue; }

    void read(std::string_view text);
    void read_character(std::string_view character);
    [[nodiscard]] bool extends_held(std::string_view character) const;
    void release_held();
    void end_prose();
    void write(std::string_view text);
    void emit(ReplyEvent::Kind kind, std::string_view text);

    void end_tag();
    void obey(const CallTag& tag);
    void begin_call(const std::string& name);
    void end_call();
    void begin_value(const CallTag& tag);
    void end_value();
    [[nodiscard]] bool declared_as_string(const std::string& parameter) const;

    std::shared_ptr<const std::vector<Tool>> tools_;
    bool reads_calls_;
    Place place_;
    Utf8Stream utf8_;
    StopFinder stops_;
    std::string held_;  // may be markup: newlines, "<" or "</", and tags that no call has followed yet
    bool held_has_tag_ = false;
    std::optional<std::string> tag_;  // the unfinished tag, from after its DSML token
    bool tag_closes_ = false;
    std::optional<std::string> call_;  // the open call's name
    bool has_parameters_ = false;
    std::string unparsed_;  // a JSON value so far, or the loose text inside a call
    std::vector<ReplyEvent> events_;
};

}  // namespace tandem::text
