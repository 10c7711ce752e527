// Reads a chat's messages: with line editing and a history on a terminal, and as plain lines from anything else.
#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

namespace tandem::cli {

class LineReader {
public:
    LineReader();

    [[nodiscard]] bool interactive() const { return editor_ != nullptr; }
    // The next line that is not blank, or nothing at the end of the input. A backslash at the end of a line on a
    // terminal continues the message, and Ctrl-C there abandons it.
    std::optional<std::string> next();

private:
    std::optional<std::string> edit_message();

    std::unique_ptr<History, void (*)(History*)> history_{nullptr, history_end};
    std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
};

}  // namespace tandem::cli
