// DeepSeek V4's operations: hyper-connections, compressed sparse attention with its indexer, and the drafter's rows.
//
// N(x; w) is the RMS norm with weight w, and rope(x, p) rotates the last 64 values of x by the 32 `frequencies` (see
// Rotation). V4.1 uses most of them too, and v41_operations.h has those that only it needs.
#pragma once

#include "ops/core/operations.h"
#include "ops/deepseek/limits.h"

namespace tandem::ops::deepseek {

// The sizes that these operations are built for.
constexpr int head_width = 512;
constexpr int rotated_width = 64;  // the tail of a head or an index head that RoPE rotates
constexpr int index_width = 128;
constexpr int stream_count = 4;

// A sliding-window cache, with an entry for each recent position. Position p is in `fresh` during its own step, and
// after that in slot p % slots of a ring.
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

// A paged cache, with an entry for each `ratio` positions.
struct Compressed {
    size_t page_offset = 0;
    int entry_bytes = 0;
    int ratio = 0;  // 1, 2, 4 or 128; 0 where a layer has no such rows

    TANDEM_PORTABLE int visible(int position) const { return ratio == 0 ? 0 : (position + 1) / ratio; }
    TANDEM_PORTABLE std::byte* entry(const Row& row, int index) const {
        const int first = index * ratio;
        const int in_page = ratio == page_tokens ? 0 : first % page_tokens >> (ratio / 2);
        return row.pages[first / page_tokens] + page_offset + size_t(in_page) * entry_bytes;
    }
};

struct MixWeights {
    const float* projection;  // [outputs][4 · width]
    const float* base;        // [outputs]
    const float* scale;       // [3], or [1] with 4 outputs
    const float* norm;        // [width]
    int outputs;              // 24; or 4 before the output head, which needs no `mixing`
};

constexpr int mixing_width = stream_count + stream_count * stream_count;

// What a drafter asks of a hyper-connection: the mean of the new streams, and the next input before its norm.
struct Taps {
    FloatRows mean{}, collapsed{};
    const int32_t* mean_rows = nullptr;  // [rows]: where each row's mean goes, or -1. Null means the row's own

    TANDEM_PORTABLE float* mean_of(int row) const {
        const int place = mean_rows != nullptr ? mean_rows[row] : row;
        return mean.data != nullptr && place >= 0 ? mean.row(place) : nullptr;
    }
};

// The hyper-connection between two sublayers. First X_j ← post_j · y + Σ_i C[i][j] · X_i, by the stored `mixing`.
// Then, from the new streams, the next sublayer's `mixing` and its input N(Σ_i pre_i · X_i; norm).
struct MixStreams {
    static constexpr std::string_view name = "mix_streams";

    int rows;
    float* streams;  // [rows][4][width]
    float* mixing;   // [rows][mixing_width]: post, then C after Sinkhorn
    SublayerOutput finished;
    MixWeights weights;
    float norm_epsilon, mix_epsilon;
    int sinkhorn_rounds;
    Activations out;
    Taps taps{};

    [[nodiscard]] uint64_t bytes_read() const { return sizeof(float) * weights.outputs * stream_count * out.width; }
};

// A row that closes a group pools the group by a softmax for each channel, and stores rope(N(pooled; norm), the
// group's first position). With m the pooled width, a position has c = m channels, or 2m at ratio 4: there the first
// half serves the next group and the second half its own.
struct Compressor {
    RingBuffer projections;      // an entry is c values, then c scores, as floats
    const float* position_bias;  // [ratio][c], added to the scores
    const float* norm;           // [m]
    Compressed out;              // ratio 0 where the layer has no such compressor
};

// Writes each row's key, fp8(rope(N(projected; norm), position)), to window.fresh, and the compressed rows that the
// step completes to the pages. V4's fp8 leaves the rotated tail in binary16. V4.1's rounds all of a key, and it has no
// compressors here.
struct StoreKeys {
    static constexpr std::string_view name = "store_keys";

    Rows rows;
    FloatRows projected;
    const float* norm;
    RingBuffer window;
    Compressor attention;  // m = 512, rounded to FP8
    Compressor indexer;    // m = 128, Hadamard transform, rounded to FP4
    const uint64_t* frequencies;
    float epsilon;
    Version version = Version::V4;
};

// The blocks of adjacent keys to which one layer's scores limit the selections of later layers. A block scores its
// best visible key, and the one with the newest key is always kept. A row has a list only if it leaves a block out.
struct Candidates {
    int32_t* blocks = nullptr;  // [rows][count], ascending; null for no limit
    int count = 0, block_keys = 0;
    bool listed_here = false;  // the operation writes the lists, and itself selects among all keys

    TANDEM_PORTABLE bool leave_out(int visible) const { return blocks != nullptr && visible > count * block_keys; }
    TANDEM_PORTABLE bool limit(int visible) const { return !listed_here && leave_out(visible); }
    TANDEM_PORTABLE int32_t* of(int row) const { return blocks + size_t(row) * count; }
    // The number of keys that a row chooses among, and the index of each. Only the last block may be incomplete.
    TANDEM_PORTABLE int choices(int visible) const {
        return limit(visible) ? (count - 1) * block_keys + (visible - 1) % block_keys + 1 : visible;
    }
    TANDEM_PORTABLE int key_of(int row, int visible, int choice) const {
        return limit(visible) ? of(row)[choice / block_keys] * block_keys + choice % block_keys : choice;
    }
};

// score_n = Σ_h weight_h / sqrt(heads · 128) · max(0, fp4(hadamard(rope(query_h, position))) · key_n)
// Lists the min(top_k, visible) best keys in ascending order. Ties go to the lower index. V4.1 has no Hadamard
// transform.
struct SelectKeys {
    static constexpr std::string_view name = "select_keys";

    Rows rows;
    FloatRows queries;  // heads · 128 wide
    FloatRows head_weights;
    int heads;
    Compressed keys;
    const uint64_t* frequencies;
    int top_k;
    int32_t* selected;  // [rows][top_k]
    Version version = Version::V4;
    Candidates candidates{};  // they always hold at least top_k keys

    [[nodiscard]] uint64_t bytes_read_at(int position) const {
        return uint64_t(candidates.choices(keys.visible(position))) * keys.entry_bytes;
    }
};

// Each head's rope(N(query), position) attends, with a sink, to the window and then the compressed rows. A row is
// both key and value. The result is rotated back by the position. In V4.1 the query has no norm, and the result passes
// through fp8.
struct Attend {
    static constexpr std::string_view name = "attend";

    Rows rows;
    FloatRows queries;  // heads · 512 wide
    int heads;
    const float* sinks;
    RingBuffer window;
    int window_length;
    Compressed compressed;
    const int32_t* selected;  // as SelectKeys left it; null attends to every visible row
    int top_k;
    const uint64_t* frequencies;
    float epsilon;
    Activations out;
    bool sees_run = false;  // as a drafter's rows do: each has the window before its run, and all of the run
    Version version = Version::V4;

    TANDEM_PORTABLE int window_end(const Row& row) const { return sees_run ? row.run_end : row.position + 1; }
    TANDEM_PORTABLE int window_count(const Row& row) const {
        const int most = window_length + (sees_run ? row.run_end - row.run_begin : 0);
        return window_end(row) < most ? window_end(row) : most;
    }

    [[nodiscard]] uint64_t bytes_read_at(int position) const {
        const int visible = compressed.visible(position);
        const int attended = selected != nullptr ? std::min(visible, top_k) : visible;
        return uint64_t(std::min(position + 1, window_length)) * window.entry_bytes +
               uint64_t(attended) * compressed.entry_bytes;
    }
};

// Copies the step's fresh entries into their rings, once nothing needs what they replace.
struct AppendKv {
    static constexpr std::string_view name = "append_kv";

    Rows rows;
    RingBuffer rings[3];  // those without slots are unused
};

// Gives each snapshot the entries that its sequence's rings would hold if the step had ended with its row. It comes
// before the AppendKv of the same rings.
struct SnapshotKv {
    static constexpr std::string_view name = "snapshot_kv";

    Rows rows;
    RingSnapshots snapshots;
    RingBuffer rings[3];  // those without slots are unused

    struct Copy {
        const std::byte* from = nullptr;  // null if there is no such entry
        std::byte* to = nullptr;
    };
    // The entry that lies `age` positions before the snapshot's row.
    TANDEM_PORTABLE Copy copy_of(int snapshot, const RingBuffer& ring, int age) const {
        const RingSnapshot& wanted = snapshots.at[snapshot];
        const Row& row = rows.at[wanted.row];
        if (age >= ring.slots || age > row.position) return {};
        Row target = row;
        target.rings = wanted.rings;
        return {ring.entry(row, wanted.row, row.position - age), ring.ring_entry(target, row.position - age)};
    }
};

// For each run, keeps the first row and each later one whose token is what was sampled before it. Then makes a
// drafter's rows: the token sampled after the last kept row, and masks.
struct Accept {
    static constexpr std::string_view name = "accept";

    const Row* rows;         // of the step
    const int32_t* sampled;  // in the step
    const SampledRun* runs;
    int run_count;
    int32_t mask_token;
    int block;
    Row* out;          // [run][block]
    Row* transposed;   // the same rows as [block][run]
    int32_t* anchors;  // [run]: gets the token of each run's first row

    TANDEM_PORTABLE void write(int run, int index) const {
        const Row* verified = rows + runs[run].first_row;
        const int32_t* after = sampled + runs[run].first_sample;
        int kept = 1;
        while (kept < runs[run].count && verified[kept].token == after[kept - 1]) ++kept;
        const int begin = verified->position + kept;
        const int32_t token = index == 0 ? after[kept - 1] : mask_token;
        const Row row{token, begin + index, begin, begin + block, verified->rings, verified->pages};
        out[run * block + index] = transposed[index * run_count + run] = row;
        if (index == 0) anchors[run] = token;
    }
};

}  // namespace tandem::ops::deepseek
