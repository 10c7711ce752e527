// The grammar of what follows a reply's reasoning: content, tool calls and the end token. The chat format supplies
// the syntax of the calls.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "tandem/text/conversation.h"
#include "text/grammar/value_rules.h"

namespace tandem::grammar {

// The nodes at which a reply can enter a format's calls. Every path from them leads to ReplyRules::end.
struct CallSyntax {
    Node opening;            // the start of the calls' markup
    Node opened;             // after the opening that the renderer writes to force a call
    Node after_call_token;   // after the first call token, which may also interrupt reasoning
    const Automaton* prose;  // the free text that the format's reader does not take for a call
};

// The parts that a chat format builds its call syntax from.
class ReplyRules {
public:
    // Adds the edges that read one call's arguments, from `entry` to Network::exit(). The root allows an object.
    using AddArguments = std::function<void(Node entry, const Schema& schema, ValueRules& values)>;

    explicit ReplyRules(Network& built);

    // Returns the rule for each tool's arguments. The tools that are not strict share one rule, which takes any
    // object. Refuses a tool whose name is empty or fails `fits`.
    std::vector<uint32_t> argument_rules(const std::vector<text::Tool>& tools, bool (*fits)(std::string_view name),
                                         const AddArguments& add_arguments);
    // Reads one value of a response format.
    Node formatted(std::string_view format, Node next);

    Network& network;
    Languages languages;
    TextRules texts;
    const Node end;  // reads the end token

private:
    uint32_t argument_rule(std::string_view schema_text, const AddArguments& add_arguments);
};

struct ReplyGrammar {
    Network network;
    Node content = 0;
    Node after_calls = 0;
    // These two are those of CallSyntax, and exist if there are tools.
    std::optional<Node> opened{};
    std::optional<Node> after_call_token{};
};

// Whether the request constrains its reply at all.
bool needs_grammar(const text::Conversation& conversation);

// `add_calls` runs only if there are tools. A refusal names the response format or the tool, and the path in its
// schema.
ReplyGrammar compile_reply_grammar(const text::Conversation& conversation,
                                   const std::function<CallSyntax(ReplyRules&)>& add_calls);

}  // namespace tandem::grammar
