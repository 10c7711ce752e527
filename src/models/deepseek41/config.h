// The sizes and constants of a deepseek41 model, read from its file.
#pragma once

#include <algorithm>

#include "models/deepseek4/config.h"
#include "models/deepseek41/dialect.h"
#include "models/deepseek41/engram_hash.h"

namespace tandem::models::deepseek41 {

using deepseek4::head_width;
using deepseek4::index_width;
using deepseek4::stream_count;
using deepseek4::Version;

struct Config : deepseek4::Config {
    Dialect dialect = Dialect::Mainline;
    // The layers that make compressed rows and index keys, and those that select among them, in ascending order. A
    // layer with a ratio reads the nearest of each at or below itself.
    std::vector<int> row_sources, index_sources;
    // The index source whose best blocks limit the selections of the later ones, or -1.
    int candidate_source = -1, candidate_blocks = 0, candidate_block_rows = 0;
    EngramHash engram;

    [[nodiscard]] bool makes_rows(int layer) const { return std::ranges::binary_search(row_sources, layer); }
    [[nodiscard]] bool selects(int layer) const { return std::ranges::binary_search(index_sources, layer); }
    [[nodiscard]] HalfDepth half_depth() const { return {row_sources.back(), target_layers(), window}; }
};

// Refuses another dialect, sizes that the operations are not built for, and sources that contradict the ratios.
Config read_config(const gguf::Container& file);

}  // namespace tandem::models::deepseek41
