// The rows of a step, and how an operation finds a row's history. Every pointer is in the back end's memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/portable.h"

namespace tandem::ops {

// The sizes that the operations are built for.
constexpr int head_width = 512;
constexpr int rotated_width = 64;  // the tail of a head or an index head that RoPE turns
constexpr int index_width = 128;
constexpr int stream_count = 4;
constexpr int segment_width = 256;  // of a product's sum; every input width is a multiple
constexpr int max_decode_rows = 8;
constexpr int page_tokens = 128;

// One token of one sequence. The rows of a sequence are adjacent in a step, at consecutive positions: its run.
struct Row {
    int32_t token;
    int32_t position;
    int32_t run_begin, run_end;  // positions
    std::byte* rings;            // the sequence's fixed state
    std::byte* const* pages;     // its growing state. A page starts with the ids of its `page_tokens` tokens
};

struct Rows {
    const Row* at = nullptr;
    int count = 0;
    int context = 0;  // every position is below it. Only a bound: it may size a launch, never order a sum
};

// Something kept for each recent position. Position p is in `fresh` during its own step, and after that in slot
// p % slots of a ring.
struct RingBuffer {
    std::byte* fresh = nullptr;  // one entry for each row of the step
    size_t ring_offset = 0;
    int entry_bytes = 0;  // a multiple of 16
    int slots = 0;

    TANDEM_PORTABLE std::byte* fresh_entry(int row_index) const { return fresh + size_t(row_index) * entry_bytes; }
    TANDEM_PORTABLE std::byte* ring_entry(const Row& row, int position) const {
        return row.rings + ring_offset + size_t(position % slots) * entry_bytes;
    }
    // The entry of a position at or before the row's own.
    TANDEM_PORTABLE const std::byte* entry(const Row& row, int row_index, int position) const {
        return position >= row.run_begin ? fresh_entry(row_index - (row.position - position))
                                         : ring_entry(row, position);
    }
    // Whether no later row of the run takes this row's slot.
    TANDEM_PORTABLE bool keeps(const Row& row) const { return row.position + slots >= row.run_end; }
};

// Something kept for each `ratio` positions, in the pages.
struct Compressed {
    size_t page_offset = 0;
    int entry_bytes = 0;
    int ratio = 0;  // 4 or 128; 0 where a layer has no such rows

    TANDEM_PORTABLE int visible(int position) const { return ratio == 0 ? 0 : (position + 1) / ratio; }
    TANDEM_PORTABLE std::byte* entry(const Row& row, int index) const {
        const int first = index * ratio;
        const int in_page = ratio == page_tokens ? 0 : first % page_tokens / 4;
        return row.pages[first / page_tokens] + page_offset + size_t(in_page) * entry_bytes;
    }
};

TANDEM_PORTABLE int32_t& token_at(const Row& row, int position) {
    return reinterpret_cast<int32_t*>(row.pages[position / page_tokens])[position % page_tokens];
}

}  // namespace tandem::ops
