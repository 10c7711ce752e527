// A parser's events, joined and checked.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tandem/text/reply_parser.h"

namespace tandem::test {

struct WholeReply {
    using Call = std::pair<std::string, std::string>;  // the name and the arguments

    std::string reasoning{};
    std::string content{};
    std::vector<Call> calls{};
    std::optional<Call> cut_call{};

    // Fails the test on an event that is out of order or is not valid UTF-8, and on whole arguments that are not a
    // JSON object.
    void add(const std::vector<text::ReplyEvent>& events);

    bool operator==(const WholeReply&) const = default;
};

void PrintTo(const WholeReply& reply, std::ostream* out);

WholeReply parse_whole(text::ReplyParser parser, std::span<const text::Token> tokens);

}  // namespace tandem::test
