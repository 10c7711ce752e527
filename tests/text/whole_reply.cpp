#include "whole_reply.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "tandem/text/utf8_stream.h"

namespace tandem::test {

void WholeReply::add(const std::vector<text::ReplyEvent>& events) {
    using Kind = text::ReplyEvent::Kind;
    for (const auto& [kind, piece] : events) {
        ASSERT_EQ(piece.empty(), kind == Kind::CallEnd);
        ASSERT_EQ(text::Utf8Stream().push(piece), piece);
        ASSERT_EQ(cut_call.has_value(), kind == Kind::Arguments || kind == Kind::CallEnd);
        if (kind == Kind::Reasoning || kind == Kind::Content) {
            ASSERT_TRUE(calls.empty() && (content.empty() || kind == Kind::Content));
            (kind == Kind::Content ? content : reasoning) += piece;
        } else if (kind == Kind::CallBegin) {
            cut_call = {piece, ""};
        } else if (kind == Kind::Arguments) {
            cut_call->second += piece;
        } else {
            ASSERT_TRUE(parse_json(cut_call->second).is_object());
            calls.push_back(*std::exchange(cut_call, std::nullopt));
        }
    }
}

void PrintTo(const WholeReply& reply, std::ostream* out) {
    *out << testing::PrintToString(std::tie(reply.reasoning, reply.content, reply.calls, reply.cut_call));
}

WholeReply parse_whole(text::ReplyParser parser, std::span<const text::Token> tokens) {
    WholeReply reply;
    for (const text::Token token : tokens) reply.add(parser.push(token));
    reply.add(parser.finish());
    return reply;
}

}  // namespace tandem::test
