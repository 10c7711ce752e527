#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/json_field.h"
#include "base/json_writer.h"
#include "small_vocabulary.h"

namespace tandem::test {
namespace {

std::string respell(std::string_view json) { return python_json(parse_json(json)); }

TEST(Json, KeepsKeyOrderAndUsesPythonSpacing) {
    EXPECT_EQ(respell(R"({"z":[1,true,null,[]],  "a":{}})"), R"({"z": [1, true, null, []], "a": {}})");
    EXPECT_EQ(respell(R"({"k":1,"b":2,"k":3})"), R"({"k": 3, "b": 2})");
}

TEST(Json, WritesNumbersAsPythonDoes) {
    EXPECT_EQ(respell("[2.50, 2e2, -0.0, -0, 0.0001, 0.00002, 1e15, 1E16, 1.5e300, 0.30000000000000004, 5e-324]"),
              "[2.5, 200.0, -0.0, 0, 0.0001, 2e-05, 1000000000000000.0, 1e+16, 1.5e+300, 0.30000000000000004, 5e-324]");
    const std::string integers = "[18446744073709551615, 18446744073709551617, -123456789012345678901234567890]";
    EXPECT_EQ(respell(integers), integers);
}

TEST(Json, EscapesOnlyWhatPythonEscapes) {
    EXPECT_EQ(respell(R"("\"\\\/\b\f\n\r\t\u001F\u0000\u007f\u00fc\uD83D\uDE42")"),
              "\"\\\"\\\\/\\b\\f\\n\\r\\t\\u001f\\u0000\x7fü🙂\"");
}

TEST(Json, ReadsALoneSurrogateAsAReplacement) {
    EXPECT_EQ(respell(R"(["\ud83d", "\ude42x", "\ud83d\ud83d\ude42", "\\ud83d"])"),
              R"(["�", "�x", "�🙂", "\\ud83d"])");
}

TEST(Json, RefusesBadText) {
    EXPECT_THAT([] { return respell("{\n\"a\" 1}"); }, Refuses("line 2, column 5"));
    EXPECT_THAT([] { return respell("\"\xff\""); }, Refuses("ill-formed UTF-8"));
    for (const char* json : {"", "{} {}", "\"\\", "\"\\ud83d", "\"\\ud83d\\ude", "1e999"}) {
        EXPECT_THAT([&] { return respell(json); }, Refuses("not valid UTF-8 JSON")) << json;
    }
}

TEST(Json, LimitsNesting) {
    const std::string deepest = std::string(max_json_depth, '[') + std::string(max_json_depth, ']');
    EXPECT_EQ(respell(deepest), deepest);
    EXPECT_THAT([&] { return respell("[" + deepest + "]"); }, Refuses("nested more than 256 deep"));
}

TEST(Json, ANulDoesNotEndTheText) {
    EXPECT_THAT([] { return parse_json(std::string_view("{}\0x", 4)); }, Refuses("a NUL byte at offset 2"));
}

TEST(JsonField, ReadsNumbersWithinARange) {
    const Json json =
        parse_json(R"({"n": 1e3, "x": 0.5, "unsigned": 18446744073709551615, "long": 100000000000000000000})");
    const JsonField root(json);
    EXPECT_EQ(root["n"].integer(0, 1000), 1000);
    EXPECT_EQ(root["x"].number(0, 0.5), 0.5);
    EXPECT_EQ(root["long"].number(0, 1e20), 1e20);
    EXPECT_THAT([&] { return root["n"].integer(0, 999); }, Refuses("n must be an integer from 0 to 999, not 1000.0"));
    EXPECT_THAT([&] { return root["x"].integer(0, 1); }, Refuses("x must be an integer"));
    EXPECT_THAT([&] { return root["unsigned"].integer(-1, 1); }, Refuses("unsigned must be an integer"));
    EXPECT_THAT([&] { return root["x"].number(1, 2); }, Refuses("x must be a number from 1 to 2, not 0.5"));
    EXPECT_THAT([&] { return root["absent"].number(1, 2); }, Refuses("absent is missing"));
}

}  // namespace
}  // namespace tandem::test
