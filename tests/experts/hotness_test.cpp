#include "experts/hotness.h"

#include <gmock/gmock.h>

#include "support/files.h"
#include "support/refusal.h"

namespace tandem::experts {
namespace {

using test::refusal;
using testing::HasSubstr;
using Counts = std::vector<std::vector<uint64_t>>;

const Counts example{{50, 30, 10, 10}, {25, 0, 25, 18446744073709551615U}};
const std::string header = "# hotness table: n_layer=2 n_expert=4 n_expert_used=2";

Hotness parse(std::string_view text) { return parse_hotness(text, "t.csv", 2, 4); }

std::string saved(std::string_view separator, std::string_view line_end) {
    return fmt::format("50{0}30{0}10{0}10{1}25{0}0{0}25{0}18446744073709551615{1}", separator, line_end);
}

std::string as_utf16(std::string_view text, bool big_endian) {
    std::string wide = big_endian ? "\xfe\xff" : "\xff\xfe";
    for (const char c : text) wide += big_endian ? std::string{0, c} : std::string{c, 0};
    return wide;
}

TEST(Hotness, LoadsAsPeopleSaveIt) {
    for (const char* separator : {",", ", ", " , ", ";", "\t", " ", "   "})
        for (const char* line_end : {"\n", "\r\n", "\r", ",\n", " \n\n", "\n,,,\n", "\n  # a remark\n"})
            for (const std::string& start : {std::string(), header + "\n", "\xef\xbb\xbf" + header + "\r\n",
                                             "sep=;\n\"" + header + "\",,,\n", std::string("\xef\xbb\xbf\n\n")})
                EXPECT_EQ(parse(start + saved(separator, line_end)).counts, example);
    for (const bool big_endian : {false, true})
        EXPECT_EQ(parse(as_utf16(header + "\r\n" + saved("\t", "\r\n"), big_endian)).counts, example);
    EXPECT_EQ(parse("\"50\",30.0,10.00,010\n25,0,25,18446744073709551615").counts, example);
}

TEST(Hotness, RefusesByTheLine) {
    const std::pair<std::string, std::string> cases[] = {
        {"1,2,3,4\n\n1,-2,3,4\n", "t.csv, line 3: the count of expert 1 is '-2'"},
        {"1,2,3,4\r\n1,2,x,4\r\n", "line 2: the count of expert 2 is 'x'"},
        {"1,2.5,3,4\n", "line 1: the count of expert 1 is '2.5'"},
        {"1,,3,4\n", "line 1: the count of expert 1 is ''"},
        {"1,2,3,18446744073709551616\n", "line 1: the count of expert 3"},
        {"1,2,3,\x1b[2J\n", "line 1: the count of expert 3 is '\\x1b[2J'"},
        {"#\n1,2,3\n", "line 2: the row has 3 counts, but the model has 4 experts"},
        {"1,2,3,4,5\n", "line 1: the row has 5 counts"},
        {"1,2,3,4\n1,2,3,4\n1,2,3,4\n", "line 3: the model has only 2 layers"},
        {"#\n1,2,3,4\n\n", "line 2: the table ends after 1 rows, but the model has 2 layers"},
        {"", "line 1: the table ends after 0 rows"},
        {"# hotness table: n_layer=43 n_expert=256 n_expert_used=6\n", "line 1: the table is for 43 layers of 256"},
        {"\n# tandem hotness format 2\n", "line 2: format 2 needs a newer Tandem"},
    };
    for (const auto& [text, message] : cases) EXPECT_THAT(refusal([&, t = text] { parse(t); }), HasSubstr(message));
    const test::TemporaryFolder folder;
    EXPECT_THAT(refusal([&] { read_hotness(folder / "absent", 2, 4); }), HasSubstr("No such file"));
    EXPECT_THAT(refusal([&] { read_hotness(folder / "", 2, 4); }), HasSubstr("directory"));
    EXPECT_THAT(refusal([] { read_hotness("/dev/zero", 2, 4); }), HasSubstr("larger than"));
}

TEST(Hotness, WritesFormatOneAndReadsItBack) {
    const Hotness table = parse(saved(",", "\n"));
    const std::string text = header + "\n# tandem hotness format 1\n" + saved(",", "\n");
    EXPECT_EQ(format_hotness(table, 2), text);
    EXPECT_EQ(parse(text), table);
}

TEST(Hotness, RanksTiesToTheLowerId) {
    Hotness table(1, 5);
    table.add(0, std::vector{3, 1, 4, 4, 3, 1, 4});
    EXPECT_EQ(table.ranked(0), (std::vector{4, 1, 3, 0, 2}));
}

}  // namespace
}  // namespace tandem::experts
