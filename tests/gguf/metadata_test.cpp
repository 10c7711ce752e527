#include "tandem/gguf/metadata.h"

#include <gtest/gtest.h>

#include <limits>

#include "support/refusal.h"

namespace tandem::gguf {
namespace {

using test::refusal;

template <class T>
void expect_extremes_read_back(const char* type_name) {
    for (const T value : {std::numeric_limits<T>::min(), std::numeric_limits<T>::max()}) {
        Metadata metadata;
        metadata.set("key", value);
        EXPECT_EQ(metadata.find("key")->type_name(), type_name);
        EXPECT_EQ(metadata.integer("key"), value);
        EXPECT_EQ(metadata.number("key"), static_cast<double>(value));
    }
}

TEST(Metadata, AnyIntegerTypeServesAsAnIntegerOrANumber) {
    expect_extremes_read_back<uint8_t>("u8");
    expect_extremes_read_back<int8_t>("i8");
    expect_extremes_read_back<uint16_t>("u16");
    expect_extremes_read_back<int16_t>("i16");
    expect_extremes_read_back<uint32_t>("u32");
    expect_extremes_read_back<int32_t>("i32");
    expect_extremes_read_back<int64_t>("i64");
}

TEST(Metadata, AHugeUnsignedValueDoesNotTurnNegative) {
    Metadata metadata;
    metadata.set("key", std::numeric_limits<uint64_t>::max());
    EXPECT_EQ(metadata.integer("key"), std::numeric_limits<int64_t>::max());
}

TEST(Metadata, AScalarServesAsAnArrayOfOne) {
    Metadata metadata;
    metadata.set("count", 3);
    metadata.set("scale", 0.1);
    metadata.set("text", "word");
    EXPECT_EQ(metadata.integers("count"), std::vector<int64_t>{3});
    EXPECT_EQ(metadata.numbers("scale"), std::vector<double>{0.1});
    EXPECT_EQ(metadata.strings("text"), std::vector<std::string_view>{"word"});
}

TEST(Metadata, AnAbsentKeyGivesNothing) {
    const Metadata metadata;
    EXPECT_FALSE(metadata.contains("key") || metadata.integer("key") || metadata.number("key"));
    EXPECT_FALSE(metadata.boolean("key") || metadata.string("key") || metadata.strings("key"));
    EXPECT_FALSE(metadata.integers("key") || metadata.numbers("key"));
}

TEST(Metadata, RefusesTheWrongKindByName) {
    Metadata metadata;
    metadata.set("real", 1.5f);
    metadata.set("text", "1");
    metadata.set("none", std::vector<int32_t>());
    EXPECT_EQ(refusal([&] { return metadata.integer("real"); }),
              "the key real should hold an integer, but has the type f32");
    EXPECT_EQ(refusal([&] { return metadata.number("none"); }),
              "the key none should hold a number, but has the type i32[0]");
    EXPECT_NE(refusal([&] { return metadata.integer("none"); }), "");
    EXPECT_NE(refusal([&] { return metadata.boolean("text"); }), "");
    EXPECT_NE(refusal([&] { return metadata.string("real"); }), "");
    EXPECT_NE(refusal([&] { return metadata.integers("real"); }), "");
    EXPECT_NE(refusal([&] { return metadata.numbers("text"); }), "");
    EXPECT_NE(refusal([&] { return metadata.strings("none"); }), "");
}

TEST(Metadata, KeepsTheOrderOfKeysThroughEdits) {
    Metadata metadata;
    for (const char* key : {"c", "a", "b"}) metadata.set(key, 0);
    metadata.set("a", "new");
    metadata.erase("c");
    metadata.set("c", false);
    const std::vector<Metadata::Entry> expected = {
        {"a", Value::of("new")}, {"b", Value::of(0)}, {"c", Value::of(false)}};
    EXPECT_TRUE(metadata.entries() == expected);
    EXPECT_EQ(metadata.integer("b"), 0);
}

TEST(Metadata, SummariesFitOnALine) {
    EXPECT_EQ(Value::of(1e-6f).summary(), "1e-06");
    EXPECT_EQ(Value::of(true).summary(), "true");
    EXPECT_EQ(Value::of("a\nb").summary(), "a\\x0ab");
    EXPECT_EQ(Value::of(std::vector<std::string>{"x", "y"}).summary(), "[x, y]");
    EXPECT_EQ(Value::of(std::vector<int32_t>(100, -4)).summary(), "[-4, -4, -4, -4, -4, -4, ... 100 in all]");
}

}  // namespace
}  // namespace tandem::gguf
