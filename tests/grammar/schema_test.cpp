// Response formats: what they allow, what they forbid and what is refused.
#include <nlohmann/json.hpp>

#include "guides.h"
#include "plain_validator.h"
#include "random_walk.h"
#include "support/refusal.h"
#include "text/grammar/numbers.h"
#include "text/grammar/pattern.h"
#include "text/whole_reply.h"

namespace tandem::test {
namespace {

// The examples of a schema have "|" between them.
struct SchemaCase {
    std::string schema, allowed, forbidden;
};

const std::vector<SchemaCase>& schema_cases() {
    static const std::vector<SchemaCase> cases{
        {"true",
         R"(null|-0.5e+10|"\ud83d\ude00é\/\u0000"|[[],{"":{}}]|)"
         "{\n  \"a\": [\n\t1\n  ]\r\n}\n",
         R"(01|1.|1e999|"\ud83d"|"\x"|[1,]|{"a"}|nul|"<think>"|1 1|)"
         "\"\n\"|\"\xc3\"|\"\xed\xa0\x80\"|[  1]"},
        {R"({"type": ["integer", "null"], "exclusiveMinimum": -3, "maximum": 105.5})", "-2|0|105|null",
         "-3|106|1.5|-0"},
        {R"({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})", "0.5|0.001|2.5e-5",
         "0|0.0|1|1.0|0.99999999999999999999|1e0|-0.5"},
        {R"({"type": "string", "minLength": 2, "maxLength": 3})", R"("éé"|"\n\ud83d\ude00a")", R"("é"|"abab")"},
        {R"({"type": "string", "pattern": "^(ab)+c?$", "minLength": 3, "maxLength": 4})", R"("abc"|"abab")",
         R"("ab"|"ababc")"},
        {R"({"enum": ["a", "ab", 1, 10, null, {"k": [true]}, "long"], "maxLength": 2, "minimum": 2})",
         R"("a"|"ab"|10|null|{"k": [true]})", R"("long"|1|"b")"},
        {R"({"type": "array", "prefixItems": [{"const": 1}, {"type": "boolean"}], "items": {"type": "null"},
             "minItems": 1, "maxItems": 4})",
         "[1]|[1, true]|[1,false,null,null]", "[]|[1,null]|[1,true,null,null,null]"},
        {R"({"type": "array", "items": {"enum": [0]}, "minItems": 3})", "[0,0,0]|[0,0,0,0,0]", "[0,0]"},
        {R"({"type": "array", "prefixItems": [{"const": 1}, {"enum": []}]})", "[]|[1]", "[1,1]"},
        {R"({"type": "object", "required": ["ab"], "properties": {"a": {"type": "null"}, "ab": {"type": "boolean"},
             "é\\": {"const": 0}, "never": {"type": "string", "minLength": 2, "maxLength": 1}}})",
         R"({"ab": true}|{"é\\": 0, "ab": false, "a": null})",
         R"({}|{"a": null}|{"ab":true,"ab":true}|{"ab":true,"x":1})"},
        {R"({"type": "object", "properties": {"a": {"const": 1}}, "additionalProperties": {"const": 2}})",
         R"({"": 2, "a": 1, "ab": 2})", R"({"a": 2}|{"\u0061": 2}|{"b": 1})"},
        {R"({"type": "object", "propertyNames": {"pattern": "^[a-c]$"}, "additionalProperties": {"type": "null"},
             "minProperties": 1, "maxProperties": 2})",
         R"({"a":null}|{"c":null,"b":null})", R"({}|{"d":null}|{"a":null,"b":null,"c":null})"},
        {R"({"$ref": "#/$defs/a~1b", "$defs": {"a/b": {"type": "object", "required": ["next"],
             "properties": {"next": {"anyOf": [{"$ref": "#"}, {"not": {}}, {"type": "null"}]}}}}})",
         R"({"next": {"next": {"next": null}}})", R"({"next": {}})"},
        {R"({"allOf": [{"type": "object", "properties": {"a": {"type": "number", "minimum": 1}}, "required": ["a"]},
                       {"properties": {"a": {"type": "integer", "maximum": 2}, "b": {"const": "x"}}}]})",
         R"({"a": 1}|{"b": "x", "a": 2})", R"({"a": 3}|{"a": 1.5}|{"b": "x"})"},
        {R"({"type": "object", "discriminator": {"propertyName": "k"}, "oneOf": [
             {"properties": {"k": {"const": "x"}, "v": {"type": "null"}}},
             {"properties": {"k": {"const": "y"}, "v": {"type": "boolean"}}}]})",
         R"({"k": "x", "v": null}|{"v": true, "k": "y"})", R"({"v": true, "k": "x"}|{})"},
    };
    return cases;
}

std::vector<std::string> examples(std::string_view list) {
    std::vector<std::string> found(1);
    for (const char c : list) c == '|' ? (void)found.emplace_back() : found.back().push_back(c);
    return found;
}

TEST(Schema, AllowsItsValuesUnderAnyTokensAndForbidsOthers) {
    for (const auto& [schema, allowed, forbidden] : schema_cases()) {
        SCOPED_TRACE(schema);
        for (const std::string& value : examples(allowed)) {
            EXPECT_TRUE(is_valid(parse_json(value), parse_json(schema), parse_json(schema))) << value;
            for (unsigned seed = 0; seed < 2; ++seed) {
                EXPECT_TRUE(keeps(*guide_for({.response_schema = schema}), value + "[eos]", seed)) << value;
            }
        }
        for (const std::string& value : examples(forbidden)) {
            EXPECT_FALSE(keeps(*guide_for({.response_schema = schema}), value + "[eos]")) << value;
        }
    }
}

// Each schema constrains the content, and then a parameter of a strict tool.
void expect_valid_walks(int walks) {
    std::mt19937 random(4);
    for (const SchemaCase& each : schema_cases()) {
        SCOPED_TRACE(each.schema);
        const bool refers = each.schema.find("$ref") != std::string::npos;
        const std::string wrapped =
            refers ? each.schema : R"({"required": ["p"], "properties": {"p": )" + each.schema + "}}";
        int ended = 0;
        for (int walk = 0; walk < walks; ++walk) {
            const bool as_tool = walk % 2 == 1;
            text::Conversation conversation{.response_schema = each.schema};
            if (as_tool)
                conversation = {.tools = {{"f", {}, wrapped, true}}, .force_call = true, .parallel_calls = false};
            const text::Prompt prompt{.calls_open = as_tool};
            const auto tokens = random_walk(*guide_for(conversation, prompt), joint_tokenizer(), random, 4000);
            if (tokens.back() != eos_token) continue;
            ++ended;
            const WholeReply reply = parse_whole({joint_tokenizer(), prompt, conversation.tools, {}}, tokens);
            ASSERT_EQ(reply.calls.size(), as_tool ? 1U : 0U);
            const std::string& value = as_tool ? reply.calls[0].second : reply.content;
            const Json schema = parse_json(as_tool ? wrapped : each.schema);
            ASSERT_TRUE(is_valid(parse_json(value), schema, schema)) << value;
        }
        EXPECT_GT(ended, walks / 2);
    }
}

TEST(Schema, RandomWalksAreValid) { expect_valid_walks(2); }
TEST(LongSchema, RandomWalksAreValid) { expect_valid_walks(40); }

TEST(Schema, RefusesByNameAndPathWhatItCannotEnforce) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"({"properties": {"a": {"items": {"uniqueItems": true}}}})",
         "the schema of the response format: #/properties/a/items/uniqueItems is not supported"},
        {R"({"anyOf": [true, {"multipleOf": 2}]})", "#/anyOf/1/multipleOf is not supported"},
        {R"({"not": {"type": "null"}})", "#/not is not supported"},
        {R"({"oneOf": [{"type": "integer"}, {"minimum": 0}]})", "#/oneOf has branches that one value can match"},
        {R"({"$ref": "other.json"})", "#/$ref must be a pointer"},
        {R"({"$ref": "#/$defs/absent"})", "#/$ref points to nothing"},
        {R"({"anyOf": [{"$ref": "#"}]})", "is defined by itself"},
        {R"({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}})", "no value can obey it"},
        {R"({"type": "integer", "minimum": 0.1, "maximum": 0.9})", "no value can obey it"},
        {R"({"type": "int"})", "#/type must be one of"},
        {R"({"minLength": -1})", "#/minLength must be a count"},
        {R"({"items": 1})", "#/items must be a schema"},
        {R"({"minProperties": 2})", "#/minProperties is supported only"},
        {R"({"format": 1})", "#/format must be a string"},
        {R"({"pattern": "(a)\\1"})", "#/pattern cannot be enforced: \\1 is not supported"},
        {R"x({"pattern": "(?<=a)b"})x", "looking behind is not supported"},
        {R"({"pattern": "[a"})", "it ends too early"},
        {R"({"description": ")" + std::string(1 << 20, 'a') + "\"}", "larger than 1.0 MiB"},
    };
    for (const auto& [schema, cause] : cases) {
        const text::Conversation conversation{.response_schema = schema};
        EXPECT_THAT(refusal([&] { guide_for(conversation); }), testing::HasSubstr(cause));
    }
}

TEST(LongSchema, RefusesWhatWouldExplode) {
    const auto cause = [](const std::string& schema) {
        return refusal([&] { guide_for({.response_schema = schema}); });
    };
    EXPECT_THAT(cause(R"({"pattern": "a.{30}$"})"), testing::HasSubstr("too complex"));
    EXPECT_THAT(cause(R"({"pattern": "((){9999}){99999}"})"), testing::HasSubstr("too complex"));
    EXPECT_THAT(cause(R"x({"pattern": "^((?!a.{30}b).)*$"})x"), testing::HasSubstr("too complex"));
    std::string choices = "true";
    for (int i = 0; i < 9; ++i) choices += R"(, {"anyOf": [{}, {}]})";
    EXPECT_THAT(cause(R"({"allOf": [)" + choices + "]}"), testing::HasSubstr("more than 256 alternatives"));
}

TEST(LongSchema, ReadingsThatDoubleAtEachLevelStayBounded) {
    const auto guide = guide_for({.response_schema = R"({"type": "array", "anyOf": [
        {"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 5}]})"});
    EXPECT_TRUE(keeps(*guide, std::string(200, '[') + std::string(200, ']') + "[eos]"));
}

// Each character makes a new state, so the matcher forgets its tables twice on the way.
TEST(Schema, ALongValueKeepsItsPlace) {
    const auto guide =
        guide_for({.response_schema = R"({"properties": {"a": {}, "b": {"items": {"maxLength": 9000}}}})"});
    EXPECT_TRUE(keeps(*guide, R"({"a": 1, "b": [")" + std::string(9000, 'x')));
    EXPECT_FALSE(keeps(*guide, "x"));
    EXPECT_TRUE(keeps(*guide, "\"]"));
    EXPECT_FALSE(keeps(*guide, ","));
    EXPECT_TRUE(keeps(*guide, "}[eos]"));
}

TEST(Pattern, MatchesAsJavaScriptDoes) {
    const std::vector<SchemaCase> cases{
        {"b+$|^c", "ab|cx", "ba|ac|"},
        {R"(^[^\s\d-]\w{1,2}?(?<n>\.|\x41)?$)", "éa|a_9.|zzA", "-a|1a| a|a|aaaa|aé"},
        {R"(^(?!\.)(?=.*@)[a-z.@]+$)", "a@b|@", ".a@b|ab"},
        {"^a{,2}.$", "a{,2}😀", "aab|a{,2}\n"},
        {*grammar::pattern_of_format("date-time"), "2024-02-29T23:59:59Z|2000-02-29T00:00:00.5+01:00",
         "1900-02-29T00:00:00Z|2023-04-31T00:00:00Z|2023-01-01T24:00:00Z|2023-01-01T00:00:00|0000-01-01T00:00:00Z"},
        {*grammar::pattern_of_format("ipv4"), "0.10.199.255", "1.1.1.256|01.1.1.1|1.1.1"},
        {*grammar::pattern_of_format("ipv6"), "::|::1|fe80::1:2|1:2:3:4:5:6:7:8", ":|1::2::3|1:2:3:4::5:6:7:8"},
        {*grammar::pattern_of_format("duration"), "P1Y2M3DT4H|PT5S|P2W", "P|PT|P1H"},
        {*grammar::pattern_of_format("uri"), "https://a.example:80/b%20c?d=e#f|mailto:a@b.example",
         "a b|//a|http://a/%"},
    };
    grammar::Budget budget;
    for (const auto& [pattern, allowed, forbidden] : cases) {
        const grammar::Automaton automaton = grammar::compile_pattern(pattern, budget);
        for (const std::string& string : examples(allowed)) EXPECT_TRUE(automaton.matches(string)) << string;
        for (const std::string& string : examples(forbidden)) EXPECT_FALSE(automaton.matches(string)) << string;
    }
}

TEST(LongNumbers, AreAllowedExactlyWithinTheirBounds) {
    std::mt19937 random(5);
    const auto eighths = [&] {
        const int count = (static_cast<int>(random() % 2001) - 1000) >> random() % 10;
        return count / 8.0;
    };
    for (int round = 0; round < 60; ++round) {
        grammar::Budget budget;
        const grammar::NumberRange range{eighths(), eighths() + 20, round % 3 == 0};
        const grammar::Automaton numbers = grammar::spell_numbers(range, budget);
        for (double number = -130; number <= 150; number += 0.125) {
            const bool inside = number >= range.low && number <= range.high;
            ASSERT_EQ(numbers.matches(fmt::format("{}", number)),
                      inside && (!range.whole || number == std::floor(number)))
                << number << " in " << range.low << " to " << range.high;
            ASSERT_EQ(numbers.matches(fmt::format("{:.4f}", number)), inside && !range.whole) << number;
        }
    }
}

}  // namespace
}  // namespace tandem::test
