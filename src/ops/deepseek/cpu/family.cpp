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

        const FloatRows projected = project(op.rows, width, op.streams, op.weights);
        workers_.run(op.rows, [&](int row, Workspace& workspace) {
            kernels_.read_streams(op, row, projected.row(row), workspace);
        });
    }

    void run(const WeighStreams& op) {
        const FloatRows projected = project(op.rows, op.width, op.streams, op.weights);
        workers_.run(op.rows, [&](int row, Workspace&) { kernels_.weigh_streams(op, row, projected.row(row)); });
    }

    void run(const MergeStreams& op) {
        workers_.run(op.rows, [&](int row, Workspace& workspace) { kernels_.merge_streams(op, row, workspace); });
    }

    void run(const AddEngram& op) {
        workers_.run(op.rows * stream_count,
                     [&](int task, Workspace&) { kernels_.add_engram(op, task / stream_count, task % stream_count); });
    }

    void run(const PoolRows& op) {
        workers_.run(op.rows.count, [&](int row, Workspace&) { kernels_.pool_row(op, row); });
    }

    void run(const StoreIndexKeys& op) {
        workers_.run(op.rows.count, [&](int row, Workspace&) { kernels_.store_index_key(op, row); });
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
    FloatRows project(int rows, int width, const float* streams, const MixWeights& weights) {
        ProductJob projection;
        projection.weights = reinterpret_cast<const std::byte*>(weights.projection);
        projection.inputs = projection.input.width = stream_count * width;
        projection.outputs = weights.outputs;
        projection.rows = rows;
        projection.input.values = const_cast<float*>(streams);  // a product only reads its input
        projection.out = mix_scratch_.hold<MixBuffers>(rows).projected;
        batch_.add(projection);
        batch_.run();
        return projection.out;
    }

    Workers& workers_;
    const Kernels& kernels_ = cpu::kernels_for(workers_.instruction_set());
    ProductBatch batch_{workers_};
    Indexer indexer_{workers_};
    Scratch mix_scratch_;
};

}  // namespace

void add_kernels(KernelTable& table, Workers& workers) {
    add_host_kernels(table);
    table.add_checked<MixStreams, StoreKeys, SelectKeys, Attend, WeighStreams, MergeStreams, PoolRows, StoreIndexKeys,
                      AddEngram>([&family = table.add_state<Family>(workers)](const auto& op) { family.run(op); });
}

}  // namespace tandem::ops::deepseek::cpu
