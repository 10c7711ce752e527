// Reads V4's replies: reasoning, content, and tool calls in DSML tags.
#pragma once

#include "text/deepseek4/call_tag.h"
#include "text/reply_reader.h"

namespace tandem::text::deepseek4 {

class Reader final : public ReplyReader {
public:
    Reader(const Prompt& prompt, const std::vector<Tool>& tools, std::vector<std::string> stops);

    [[nodiscard]] std::unique_ptr<ReplyReader> clone() const override { return std::make_unique<Reader>(*this); }
    void control(std::string_view spelling) override;
    void finish() override;
    [[nodiscard]] bool done() const override { return place_ == Place::Done; }
    [[nodiscard]] bool reasoning_open() const override { return place_ == Place::Reasoning; }

    bool operator==(const Reader&) const = default;

private:
    // Calls is inside the block and outside any value.
    enum class Place { Reasoning, Content, Calls, StringValue, JsonValue, Done };

    [[nodiscard]] bool in_prose() const { return place_ == Place::Reasoning || place_ == Place::Content; }
    [[nodiscard]] bool in_value() const { return place_ == Place::StringValue || place_ == Place::JsonValue; }

    void end_reasoning();
    void begin_tag();
    void read_character(std::string_view character) override;
    [[nodiscard]] bool extends_held(std::string_view character) const;
    void release_held();
    void end_prose();
    void write(std::string_view text);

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
    std::string held_;  // text that may be markup: newlines, "<" or "</", and tags that no call has followed yet
    bool held_has_tag_ = false;
    std::optional<std::string> tag_;  // the unfinished tag, from after its DSML token
    bool tag_closes_ = false;
    std::optional<std::string> call_;  // the open call's name
    bool has_parameters_ = false;
    std::string unparsed_;  // a JSON value so far, or the loose text inside a call
};

}  // namespace tandem::text::deepseek4
