// The grammar of Granite's tool calls: a marker, then a JSON list of objects with a "name" and "arguments".
#include <algorithm>

#include "base/format.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "text/granite/format.h"
#include "text/granite/markup.h"

namespace tandem::text::granite {

grammar::CallSyntax Format::add_calls(grammar::ReplyRules& rules, const Conversation& conversation) const {
    using grammar::Network;
    using grammar::Node;
    Network& network = rules.network;
    const std::vector<uint32_t> arguments = rules.argument_rules(
        conversation.tools, [](std::string_view /*name*/) { return true; },
        [&](Node entry, const grammar::Schema& /*schema*/, grammar::ValueRules& values) {
            network.link(entry, values.json(0, grammar::object_type, Network::exit()));
        });

    const uint32_t gap = grammar::add_gap_rule(network);
    const auto after_gap = [&](std::string_view text, Node next) {
        return network.call(gap, network.literal(text, next));
    };
    const auto member = [&](std::string_view key, Node value) {
        return after_gap(quote_json(key) + ":", network.call(gap, value));
    };
    const auto then_member = [&](std::string_view key, Node value) { return network.literal(",", member(key, value)); };

    const Node after_call = network.either({after_gap("]", rules.end)});
    const Node call_end = after_gap("}", after_call);
    std::vector<Network::Word> first_names, last_names;
    for (size_t i = 0; i < arguments.size(); ++i) {
        const std::string name = quote_json(conversation.tools[i].name);
        first_names.emplace_back(name, then_member("arguments", network.call(arguments[i], call_end)));
        last_names.emplace_back(name, call_end);
    }
    const Node members = network.either({member("name", network.words(std::move(first_names), false))});
    // The model prefers to write the arguments first. Where the tools have different schemas that is ruled out,
    // because a mistake in the arguments would then force the name of another tool.
    if (std::ranges::count(arguments, arguments.front()) == std::ssize(arguments)) {
        const Node name = then_member("name", network.words(std::move(last_names), false));
        network.link(members, member("arguments", network.call(arguments.front(), name)));
    }
    const Node call = after_gap("{", members);
    if (conversation.parallel_calls) network.link(after_call, network.literal(",", call));

    const Node list = after_gap("[", call);
    return {.opening =
                network.either({network.literal(markup::call_text, list), network.symbol(grammar::call_symbol, list)}),
            .opened = list,
            .after_call_token = list,
            .prose = rules.languages.pattern(fmt::format(R"(^(?![\s\S]*{}))", markup::call_text))};
}

}  // namespace tandem::text::granite
