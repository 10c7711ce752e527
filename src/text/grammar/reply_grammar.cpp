#include "text/grammar/reply_grammar.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/format.h"
#include "text/call_tag.h"
#include "text/grammar/value_rules.h"
#include "text/markup.h"

namespace tandem::grammar {
namespace {

constexpr size_t max_schema_bytes = 1 << 20;
constexpr std::string_view any_object = R"({"type": "object"})";

class ReplyCompiler {
public:
    explicit ReplyCompiler(Network& network) : network_(network), texts_(network), end_(network.node()) {
        // A caller that ignores EOS gets only more of it.
        network_.link(end_, network_.symbol(end_symbol, end_));
    }

    void compile(const text::Conversation& conversation, ReplyGrammar& grammar) {
        grammar.after_calls = end_;
        grammar.content = network_.node();
        if (!conversation.tools.empty()) add_calls(conversation, grammar);
        const bool may_answer = !conversation.force_call || conversation.tools.empty();
        const bool is_free = may_answer && !conversation.response_schema;

        const Node after_prose = is_free ? network_.either({end_}) : network_.node();
        if (grammar.after_first_dsml) network_.link(after_prose, markup("<｜DSML｜", *grammar.after_first_dsml));
        if (conversation.response_schema) {
            // A forced call leaves no content, but a schema that cannot be enforced is refused all the same.
            const Node answer = about("the response format", [&] { return formatted(*conversation.response_schema); });
            if (may_answer) network_.link(after_prose, answer);
        }
        const uint32_t prose = texts_.rule(*languages_.any_text(), Spelling::Raw);
        network_.link(grammar.content, is_free ? network_.call(prose, after_prose) : margin(after_prose));
        network_.finish();
    }

private:
    static Node about(const std::string& subject, const std::function<Node()>& build) {
        try {
            return build();
        } catch (const InputError& error) {
            refuse("the schema of {}: {}", subject, error.what());
        }
    }

    // In `spelling`, that of the DSML token stands for the token.
    Node markup(std::string_view spelling, Node next) {
        const size_t at = spelling.find(text::markup::kDsml);
        const Node after = network_.literal(spelling.substr(at + text::markup::kDsml.size()), next);
        return network_.literal(spelling.substr(0, at), network_.symbol(dsml_symbol, after));
    }

    Node margin(Node next) { return network_.words({{"", next}, {" ", next}, {"\n", next}, {"\n\n", next}}, false); }

    static text::Json parse_schema(std::string_view schema) {
        if (schema.size() > max_schema_bytes) refuse("it is larger than {}", format_bytes(max_schema_bytes));
        return text::parse_json(schema);
    }

    Node formatted(std::string_view format) {
        text::Json document = parse_schema(format);
        if (text::python_json(document) == text::kJsonObjectFormat) document = parse_schema(any_object);
        const Schema schema = read_schema(document, languages_);
        ValueRules values(schema, network_, texts_);
        const Node entry = values.json(0, any_type, margin(end_));
        values.finish();
        return entry;
    }

    void add_calls(const text::Conversation& conversation, ReplyGrammar& grammar) {
        using namespace text::markup;
        const Node after_invoke = network_.either({markup(calls_close, end_)});
        const Node close = markup(invoke_close, network_.literal("\n", after_invoke));
        const auto body = [&](std::string_view schema) {
            return network_.call(arguments(schema), network_.either({close, network_.literal("\n", close)}));
        };
        std::optional<Node> any_arguments;
        std::vector<Network::Word> names;
        for (const text::Tool& tool : conversation.tools) {
            const std::string subject = fmt::format("tool \"{}\"", printable(tool.name));
            if (tool.name.empty() || !text::fits_call_tag(tool.name))
                refuse("{} has a name that no call can hold", subject);
            if (!tool.strict && !any_arguments) any_arguments = body(any_object);
            const auto strict = [&] { return body(tool.parameters.value_or(R"({"properties": {}})")); };
            names.emplace_back(tool.name + "\">\n", tool.strict ? about(subject, strict) : *any_arguments);
        }
        const Node invoke = markup(invoke_start, network_.literal(" name=\"", network_.words(std::move(names), false)));
        if (conversation.parallel_calls) network_.link(after_invoke, invoke);
        grammar.first_invoke = invoke;
        grammar.after_first_dsml =
            network_.literal(kCallsOpen.substr(kCallsOpen.find(kDsml) + kDsml.size()), network_.literal("\n", invoke));
    }

    // The rule for the parameters of one call.
    uint32_t arguments(std::string_view schema_text) {
        const text::Json document = parse_schema(schema_text);
        const Schema schema = read_schema(document, languages_);
        ValueRules values(schema, network_, texts_);
        if ((values.types_at(0) & kObject) == 0) refuse("it allows no object");
        const uint32_t rule = network_.rule();
        for (const Shape& shape : schema.places[0]) {
            if ((shape.types & kObject) == 0) continue;
            if (shape.values) refuse("enum and const are not supported at its root");
            const Node loop = parameters(shape, values);
            network_.link(network_.rule(rule).entry, loop);
        }
        values.finish();
        return rule;
    }

    const Automaton* other_parameter_names(const Shape& shape) {
        if (shape.other_keys == nullptr) return nullptr;
        const Automaton* names = languages_.both(shape.other_keys, languages_.pattern(R"(^[^"\n]{1,64}$)"));
        if (names->empty()) refuse("its propertyNames allow no name that a call can hold");
        return names;
    }

    Node parameters(const Shape& shape, ValueRules& values) {
        using namespace text::markup;
        for (const Property& property : shape.properties) {
            if (!text::fits_call_tag(property.name))
                refuse("no call can hold the name \"{}\"", printable(property.name));
        }
        const Node loop = network_.node();
        const Node close = markup(parameter_close, network_.literal("\n", loop));
        const auto after_name = [&](PlaceId place) {
            const unsigned types = values.types_at(place);
            std::vector<Network::Word> kinds;
            if ((types & kString) != 0) kinds.emplace_back(" string=\"true\">", values.raw_string(place, close));
            if (types != kString)
                kinds.emplace_back(" string=\"false\">", values.json(place, any_type & ~kString, close));
            return network_.words(std::move(kinds), false);
        };
        const ValueRules::Members keys = values.members(shape, other_parameter_names(shape), Spelling::Raw, after_name);
        network_.add(loop, keys.room, markup(parameter_start, network_.literal(" name=\"", keys.key)));
        network_.add(loop, keys.complete, Network::exit());
        return loop;
    }

    Network& network_;
    Languages languages_;
    TextRules texts_;
    Node end_;
};

}  // namespace

bool needs_grammar(const text::Conversation& conversation) {
    const std::vector<text::Tool>& tools = conversation.tools;
    return conversation.response_schema ||
           (!tools.empty() && (conversation.force_call || !conversation.parallel_calls)) ||
           std::any_of(tools.begin(), tools.end(), [](const text::Tool& tool) { return tool.strict; });
}

ReplyGrammar compile_reply_grammar(const text::Conversation& conversation) {
    ReplyGrammar grammar;
    ReplyCompiler(grammar.network).compile(conversation, grammar);
    return grammar;
}

}  // namespace tandem::grammar
