#include "ops/gqa/cpu/family.h"

#include "ops/gqa/checks.h"
#include "ops/gqa/cpu/kernels.h"

namespace tandem::ops::gqa::cpu {
namespace {

// A prompt's rows go through attention in waves, which bounds the scratch memory. A wave is a whole number of
// batches for the common group sizes.
constexpr int wave_rows = 288;

constexpr int min_tasks_per_thread = 4;
// More rows than this give the threads enough tasks without dividing a row's keys.
constexpr int most_partitioned_rows = 8;

// The partial results of one wave, or of a decode step whose partitions are kept apart.
struct PartialsLayout {
    PartialSoftmax* softmax;
    float* sums;

    PartialsLayout(Arena& arena, int rows, int heads, int head_width)
        : softmax(arena.take<PartialSoftmax>(slots_for(rows) * heads)),
          sums(arena.take<float>(slots_for(rows) * heads * head_width)) {}

    static size_t slots_for(int rows) {
        return std::max(std::min(rows, wave_rows), std::min(rows, most_partitioned_rows) * partition_count);
    }
};

// Divides each operation into tasks for the workers.
class Family final : public FamilyState {
public:
    explicit Family(Workers& workers) : workers_(workers) {}

    [[nodiscard]] size_t scratch_bytes(const ops::Limits& limits) const override {
        if (!limits.gqa) return 0;
        check(*limits.gqa);
        return Scratch::bytes<PartialsLayout>(limits.rows, limits.gqa->heads, limits.gqa->head_width);
    }

    void prepare(const ops::Limits& limits) override {
        if (limits.gqa) scratch_.hold<PartialsLayout>(limits.rows, limits.gqa->heads, limits.gqa->head_width);
    }

    void run(const AppendKv& op) {
        workers_.run(op.rows.count, [&](int row, Workspace&) { kernels_.append_kv(op, row); });
    }

    void run(const Attend& op) {
        const auto layout = scratch_.hold<PartialsLayout>(op.rows.count, op.heads, op.cache.head_width);
        // Where a decode step has too few KV heads to occupy the threads, each partition is a task of its own.
        const bool apart =
            op.rows.count <= most_partitioned_rows && op.cache.heads < min_tasks_per_thread * workers_.size();
        for (int first = 0; first < op.rows.count; first += wave_rows)
            run_wave(op, {first, std::min(first + wave_rows, op.rows.count)},
                     {layout.softmax, layout.sums, first, apart ? partition_count : 1});
    }

private:
    // A task is a block of rows, a KV head and a slot. Adjacent tasks read the same head's keys.
    void run_wave(const Attend& op, Range rows, const Partials& partials) {
        const int block_rows = std::max(batch_queries / (op.heads / op.cache.heads), 1);
        const int blocks = divide_up(rows.size(), block_rows), per_head = blocks * partials.slots;
        workers_.run(op.cache.heads * per_head, [&](int task, Workspace& workspace) {
            const int first = rows.begin + task % blocks * block_rows;
            kernels_.attend(op, {first, std::min(first + block_rows, rows.end)}, task / per_head,
                            task % per_head / blocks, partials, workspace);
        });
        workers_.run(rows.size(),
                     [&](int row, Workspace&) { kernels_.finish_attention(op, rows.begin + row, partials); });
    }

    Workers& workers_;
    const Kernels& kernels_ = cpu::kernels_for(workers_.instruction_set());
    Scratch scratch_;
};

}  // namespace

void add_kernels(KernelTable& table, Workers& workers) {
    table.add_checked<AppendKv, Attend>(
        [&family = table.add_state<Family>(workers)](const auto& op) { family.run(op); });
}

}  // namespace tandem::ops::gqa::cpu
