#include "experts/hotness.h"
#include "fuzz/targets.h"

namespace tandem::fuzz {
namespace {

constexpr int table_layers = 2, table_experts = 3;

bool run_hotness(std::string_view input) {
    experts::Hotness table;
    if (!accepts([&] { table = experts::parse_hotness(input, "table", table_layers, table_experts); })) return false;
    require(table.counts.size() == table_layers && table.ranked(1).size() == table_experts, "the shape is the model's");
    require(experts::parse_hotness(format_hotness(table, 2), "copy", table_layers, table_experts) == table,
            "a table that is written reads back the same");
    return true;
}

std::vector<std::string> hotness_seeds() {
    return {format_hotness(experts::Hotness(table_layers, table_experts), 2),
            "\xef\xbb\xbfsep=;\r\n\"1\";20;300;\r\n\r\n4;5;6\r\n",
            {"\xff\xfe"
             "1\0,\0"
             "2\0,\0"
             "3\0\n\0"
             "4\0,\0"
             "5\0,\0"
             "6\0",
             24}};
}

}  // namespace

const Target hotness_table{"hotness", run_hotness, hotness_seeds};

}  // namespace tandem::fuzz
