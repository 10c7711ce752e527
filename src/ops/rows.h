// The rows of a step, and how an operation finds a row's history. Every pointer is in the back end's memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/portable.h"

namespace tandem::ops {

constexpr int segment_width = 256;   // a product sums this many weights at a time; every input width is a multiple
constexpr int max_decode_rows = 64;  // in a decode step, and so the rows that have logits at one time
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
    int context = 0;  // every position is below it. It is only a bound, which may size a launch, never order a sum
};

// The rows of one run that a token was sampled after, and where those tokens are.
struct SampledRun {
    int32_t first_row, first_sample, count;
};

// Asks a step for a copy of a sequence's ring buffers as they are after one of its rows.
struct RingSnapshot {
    int32_t row;  // among the operation's rows
    std::byte* rings;
};

struct RingSnapshots {
    const RingSnapshot* at = nullptr;
    int count = 0;
};

TANDEM_PORTABLE int32_t& token_at(const Row& row, int position) {
    return reinterpret_cast<int32_t*>(row.pages[position / page_tokens])[position % page_tokens];
}

}  // namespace tandem::ops
