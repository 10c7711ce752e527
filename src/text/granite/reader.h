// Reads Granite's replies: content, then a marker and a JSON list of calls.
#pragma once

#include "text/reply_reader.h"

namespace tandem::text::granite {

// A call is delivered when its object closes, because the model usually writes the name last. If the name comes first,
// the arguments stream as they are generated. A marker that no call follows is content.
class Reader final : public ReplyReader {
public:
    Reader(const Prompt& prompt, const std::vector<Tool>& tools, std::vector<std::string> stops);

    [[nodiscard]] std::unique_ptr<ReplyReader> clone() const override { return std::make_unique<Reader>(*this); }
    void control(std::string_view spelling) override;
    void finish() override;
    [[nodiscard]] bool done() const override { return place_ == Place::Done || matched_stop(); }
    [[nodiscard]] bool reasoning_open() const override { return false; }

    bool operator==(const Reader&) const = default;

private:
    enum class Place {
        Content,
        List,       // after a marker, and outside any call
        Call,       // inside the object of a call that has not been delivered
        Arguments,  // inside arguments that are streaming
        CallRest,   // after those arguments, and still inside their call's object
        Done,
    };

    void read_character(std::string_view character) override;
    void read_content(std::string_view character);
    void read_list(std::string_view character);
    void read_call(std::string_view character);
    [[nodiscard]] std::string follow_json(std::string_view character);
    void stream_if_named();
    void end_arguments();
    void end_call();
    void begin_call(const std::string& name);
    void release_held();

    bool reads_calls_;
    Place place_;
    bool has_call_ = false;  // a call has begun, so no later text is content
    std::string held_;       // the text from a possible marker on, until a call proves that it is markup

    // These describe the call that is being read.
    std::string json_;  // its object so far, or only its arguments while they stream
    int depth_ = 0;     // of brackets; 1 directly inside its object
    bool in_string_ = false, escaped_ = false;
    bool has_nested_ = false;  // an object has opened inside it
};

}  // namespace tandem::text::granite
