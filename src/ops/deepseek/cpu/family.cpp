#include "ops/deepseek/cpu/family.h"
#include "ops/core/cpu/products.h"
#include "ops/deepseek/checks.h"
#include "ops/deepseek/cpu/indexer.h"
#include "ops/deepseek/host/family.h"

namespace tandem::ops::deepseek::cpu {

namespace {

// The hyper-connection's projection of each row.
struct MixBuffers {
    FloatRows projected;

    MixBuffers(Arena& arena, int rows) : projected(arena.take_rows(rows, stream_count + mixing_width)) {}
};

// Divides each operation into tasks for the workers.
class Family final : public FamilyState {
public:
    explicit Family(Workers& workers) : workers_(workers) {}

    [[nodiscard]] size_t scratch_bytes(const ops::Limits& limits) const override {
        return limits.deepseek ? Scratch::bytes<MixBuffers>(limits.rows) + indexer_.scratch_bytes(limits) : 0;
    }

    void prepare(const ops::Limits& limits) override {
        if (!limits.deepseek) return;
        mix_scratch_.hold<MixBuffers>(limits.rows);
        indexer_.prepare(limits);
    }

    void run(const MixStreams& op) {
        const int width = op.out.width;
        if (op.finished.exists()) {
            workers_.run_pieces(op.rows, width, workers_.piece_for(op.rows, width, segment_width),
                                [&](int row, Range columns, Workspace&) { kernels_.update_streams(op, row, columns); });
        }

        ProductJob projection;
        projection.weights = reinterpret_cast<const std::byte*>(op.weights.projection);
        projection.inputs = projection.input.width = stream_count * width;
        projection.outputs = op.weights.outputs;
        projection.rows = op.rows;
        projection.input.values = op.streams;
        projection.out = mix_scratch_.hold<MixBuffers>(op.rows).projected;
        batch_.add(projection);
        batch_.run();

        workers_.run(op.rows, [&](int row, Workspace& workspace) {
            kernels_.read_streams(op, row, projection.out_row(row), workspace);
        });
    }

    void run(const StoreKeys& op) {
        workers_.run(op.rows.count, [&](int row, Workspace&) { kernels_.store_keys(op, row); });
    }

    void run(const SelectKeys& op) { indexer_.run(op); }

    void run(const Attend& op) {
        const int piece = std::min(workers_.piece_for(op.rows.count, op.heads, 4), max_attention_heads);
        workers_.run_pieces(op.rows.count, op.heads, piece, [&](int row, Range heads, Workspace& workspace) {
            kernels_.attend(op, row, heads, workspace);
        });
    }

private:
    Workers& workers_;
    const Kernels& kernels_ = cpu::kernels_for(workers_.instruction_set());
    ProductBatch batch_{workers_};
    Indexer indexer_{workers_};
    Scratch mix_scratch_;
};

}  // namespace

void add_kernels(KernelTable& table, Workers& workers) {
    add_host_kernels(table);
    table.add_checked<MixStreams, StoreKeys, SelectKeys, Attend>(
        [&family = table.add_state<Family>(workers)](const auto& op) { family.run(op); });
}

}  // namespace tandem::ops::deepseek::cpu
