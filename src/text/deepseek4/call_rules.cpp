// The grammar of the tool calls: a block of invoke tags, each holding one tag for each parameter.
#include "base/format.h"
#include "text/deepseek4/call_tag.h"
#include "text/deepseek4/format.h"
#include "text/deepseek4/markup.h"

namespace tandem::text::deepseek4 {
namespace {

using grammar::Network;
using grammar::Node;

std::string_view after_dsml(std::string_view spelling) {
    return spelling.substr(spelling.find(markup::dsml_token) + markup::dsml_token.size());
}

// Reads `spelling`, in which the spelling of the DSML token stands for that token.
Node tag(Network& network, std::string_view spelling, Node next) {
    const Node token = network.symbol(grammar::call_symbol, network.literal(after_dsml(spelling), next));
    return network.literal(spelling.substr(0, spelling.find(markup::dsml_token)), token);
}

const grammar::Automaton* other_parameter_names(grammar::Languages& languages, const grammar::Shape& shape) {
    if (shape.other_keys == nullptr) return nullptr;
    const grammar::Automaton* names = languages.both(shape.other_keys, languages.pattern(R"(^[^"\n]{1,64}$)"));
    if (names->empty()) refuse("its propertyNames allow no name that a call can hold");
    return names;
}

// Reads the parameter tags of one call.
Node parameters(grammar::ReplyRules& rules, const markup::CallTags& tags, const grammar::Shape& shape,
                grammar::ValueRules& values) {
    using grammar::string_type;
    Network& network = rules.network;
    for (const grammar::Property& property : shape.properties) {
        if (!fits_call_tag(property.name)) refuse("no call can hold the name \"{}\"", printable(property.name));
    }
    const Node loop = network.node();
    const Node close = tag(network, tags.parameter_close, network.literal("\n", loop));
    const auto after_name = [&](grammar::PlaceId place) {
        const unsigned types = values.types_at(place);
        std::vector<Network::Word> kinds;
        if ((types & string_type) != 0) kinds.emplace_back(" string=\"true\">", values.raw_string(place, close));
        if (types != string_type)
            kinds.emplace_back(" string=\"false\">", values.json(place, grammar::any_type & ~string_type, close));
        return network.words(std::move(kinds), false);
    };
    const grammar::ValueRules::Members keys =
        values.members(shape, other_parameter_names(rules.languages, shape), grammar::Spelling::Raw, after_name);
    network.add(loop, keys.room, tag(network, tags.parameter_start, network.literal(" name=\"", keys.key)));
    network.add(loop, keys.complete, Network::exit());
    return loop;
}

}  // namespace

grammar::CallSyntax Format::add_calls(grammar::ReplyRules& rules, const Conversation& conversation) const {
    Network& network = rules.network;
    const auto add_arguments = [&](Node entry, const grammar::Schema& schema, grammar::ValueRules& values) {
        for (const grammar::Shape& shape : schema.places[0]) {
            if ((shape.types & grammar::object_type) == 0) continue;
            if (shape.values) refuse("enum and const are not supported at its root");
            network.link(entry, parameters(rules, tags_, shape, values));
        }
    };
    const std::vector<uint32_t> arguments = rules.argument_rules(conversation.tools, fits_call_tag, add_arguments);

    const Node after_invoke = network.either({tag(network, tags_.calls_close, rules.end)});
    const Node close = tag(network, tags_.invoke_close, network.literal("\n", after_invoke));
    const Node after_arguments = network.either({close, network.literal("\n", close)});
    std::vector<Network::Word> names;
    for (size_t i = 0; i < arguments.size(); ++i)
        names.emplace_back(conversation.tools[i].name + "\">\n", network.call(arguments[i], after_arguments));
    const Node name = network.words(std::move(names), false);
    const Node invoke = tag(network, tags_.invoke_start, network.literal(" name=\"", name));
    if (conversation.parallel_calls) network.link(after_invoke, invoke);

    const Node first_invoke = network.literal("\n", invoke);
    return {.opening = tag(network, tags_.calls_open, first_invoke),
            .opened = invoke,
            .after_call_token = network.literal(after_dsml(tags_.calls_open), first_invoke),
            .prose = rules.languages.any_text()};
}

}  // namespace tandem::text::deepseek4
