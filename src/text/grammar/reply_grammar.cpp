#include "text/grammar/reply_grammar.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/format.h"
#include "base/json_writer.h"

namespace tandem::grammar {
namespace {

constexpr size_t max_schema_bytes = 1 << 20;
constexpr std::string_view any_object = R"({"type": "object"})";

// Prefixes a refusal with the owner of the schema.
template <class Build>
auto naming_refusals(const std::string& subject, const Build& build) {
    try {
        return build();
    } catch (const InputError& error) {
        refuse("the schema of {}: {}", subject, error.what());
    }
}

Json parse_schema(std::string_view schema) {
    if (schema.size() > max_schema_bytes) refuse("it is larger than {}", format_bytes(max_schema_bytes));
    return parse_json(schema);
}

// The white space that may surround a constrained reply.
Node margin(Network& network, Node next) {
    return network.words({{"", next}, {" ", next}, {"\n", next}, {"\n\n", next}}, false);
}

}  // namespace

ReplyRules::ReplyRules(Network& built) : network(built), texts(built), end(built.node()) {
    // A caller that ignores the end token gets only more of it.
    network.link(end, network.symbol(end_symbol, end));
}

std::vector<uint32_t> ReplyRules::argument_rules(const std::vector<text::Tool>& tools,
                                                 bool (*fits)(std::string_view name),
                                                 const AddArguments& add_arguments) {
    std::optional<uint32_t> any_arguments;
    std::vector<uint32_t> rules;
    for (const text::Tool& tool : tools) {
        const std::string subject = fmt::format("tool \"{}\"", printable(tool.name));
        if (tool.name.empty() || !fits(tool.name)) refuse("{} has a name that no call can hold", subject);
        if (tool.strict) {
            const std::string schema = tool.parameters.value_or(R"({"properties": {}})");
            rules.push_back(naming_refusals(subject, [&] { return argument_rule(schema, add_arguments); }));
        } else {
            if (!any_arguments) any_arguments = argument_rule(any_object, add_arguments);
            rules.push_back(*any_arguments);
        }
    }
    return rules;
}

uint32_t ReplyRules::argument_rule(std::string_view schema_text, const AddArguments& add_arguments) {
    const Json document = parse_schema(schema_text);
    const Schema schema = read_schema(document, languages);
    ValueRules values(schema, network, texts);
    if ((values.types_at(0) & object_type) == 0) refuse("it allows no object");
    const uint32_t rule = network.rule();
    add_arguments(network.rule(rule).entry, schema, values);
    values.finish();
    return rule;
}

Node ReplyRules::formatted(std::string_view format, Node next) {
    Json document = parse_schema(format);
    if (python_json(document) == text::json_object_format) document = parse_schema(any_object);
    const Schema schema = read_schema(document, languages);
    ValueRules values(schema, network, texts);
    const Node entry = values.json(0, any_type, next);
    values.finish();
    return entry;
}

bool needs_grammar(const text::Conversation& conversation) {
    const std::vector<text::Tool>& tools = conversation.tools;
    return conversation.response_schema ||
           (!tools.empty() && (conversation.force_call || !conversation.parallel_calls)) ||
           std::any_of(tools.begin(), tools.end(), [](const text::Tool& tool) { return tool.strict; });
}

ReplyGrammar compile_reply_grammar(const text::Conversation& conversation,
                                   const std::function<CallSyntax(ReplyRules&)>& add_calls) {
    ReplyGrammar grammar;
    Network& network = grammar.network;
    ReplyRules rules(network);
    grammar.after_calls = rules.end;
    const bool may_answer = !conversation.force_call || conversation.tools.empty();
    const bool is_free = may_answer && !conversation.response_schema;

    const Node after_prose = is_free ? network.either({rules.end}) : network.node();
    const Automaton* prose = rules.languages.any_text();
    if (!conversation.tools.empty()) {
        const CallSyntax calls = add_calls(rules);
        network.link(after_prose, calls.opening);
        grammar.opened = calls.opened;
        grammar.after_call_token = calls.after_call_token;
        prose = calls.prose;
    }
    if (const std::optional<std::string>& format = conversation.response_schema) {
        // A forced call leaves no content, but a schema that cannot be enforced is refused all the same.
        const Node answer = naming_refusals("the response format",
                                            [&] { return rules.formatted(*format, margin(network, rules.end)); });
        if (may_answer) network.link(after_prose, answer);
    }
    grammar.content =
        is_free ? network.call(rules.texts.rule(*prose, Spelling::Raw), after_prose) : margin(network, after_prose);
    network.finish();
    return grammar;
}

}  // namespace tandem::grammar
