#include "ops/backends/cpu/cpu.h"

#include "device/cpu/allowance.h"
#include "formats/quant/dequantise.h"
#include "ops/backends/cpu/instruction_set.h"
#include "ops/backends/cpu/read_rate.h"
#include "ops/backends/host/host_backend.h"
#include "ops/checks.h"
#include "ops/core/cpu/experts.h"
#include "ops/core/cpu/weights.h"
#include "ops/core/host/sampler.h"
#include "ops/deepseek/cpu/indexer.h"
#include "ops/deepseek/host/append_kv.h"

namespace tandem::ops::cpu {
namespace {

DeviceInfo describe(const std::string& name) {
    const Allowance allowance = read_allowance();
    return {"cpu", name, allowance.total_bytes, allowance.free_bytes};
}

ThreadPlan plan_pool(const Options& options, const Topology& topology) {
    const std::optional<double> limit = read_allowance().processors;
    ThreadPlan plan = plan_threads(topology.cores, limit, options.threads);
    if (!options.half) return plan;
    if (plan.places.size() == 1) return {{{}}, true};
    const auto middle = plan.places.begin() + std::ssize(plan.places) / 2;
    options.half == 0 ? plan.places.erase(middle, plan.places.end()) : plan.places.erase(plan.places.begin(), middle);
    return plan;
}

// The hyper-connection's projection of each row.
struct MixLayout {
    FloatRows projected;

    MixLayout(Arena& arena, int rows) : projected(arena.take_rows(rows, stream_count + mixing_width)) {}
};

class CpuBackend final : public HostBackend {
public:
    CpuBackend(const Options& options, const Topology& topology)
        : name_(topology.name),
          kernels_(kernels_for(options.instruction_set)),
          workers_(plan_pool(options, topology), kernels_) {}

    [[nodiscard]] DeviceInfo info() const override { return describe(name_); }
    double measure_read_rate() override { return cpu::measure_read_rate(workers_); }

    Memory allocate(size_t bytes) override {
        return bytes >= huge_page_bytes ? allocate_pages(bytes) : HostBackend::allocate(bytes);
    }

    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, Use use) const override {
        return cpu::stored_bytes(tensor, use);
    }
    void load(std::span<const WeightLoad> weights, const Progress& progress) override {
        load_weights(workers_.pool(), weights, progress);
    }
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, Use /*use*/) const override { return form_for(type); }
    [[nodiscard]] int key_bytes() const override { return sizeof(PackedKey); }
    [[nodiscard]] int index_key_bytes() const override { return sizeof(PackedIndexKey); }

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        check(limits);
        return workers_.size() * sizeof(Workspace) + Scratch::bytes<MixLayout>(limits.rows) +
               Experts::scratch_bytes(limits) + indexer_.scratch_bytes(limits) +
               samplers_for(limits.rows) * SamplerScratch::bytes(limits.vocabulary);
    }

    void prepare(const Limits& limits) override {
        check(limits);
        mix_scratch_.hold<MixLayout>(limits.rows);
        experts_.prepare(limits);
        indexer_.prepare(limits);
        samplers_.assign(samplers_for(limits.rows), SamplerScratch(limits.vocabulary));
    }

    void embed(const Embed& op) override {
        const size_t width = op.table.inputs, row_bytes = gguf::row_bytes(op.table.type, width);
        workers_.run(op.rows.count, [&](int index, Workspace&) {
            const Row& row = op.rows.at[index];
            float* streams = op.streams + index * width * stream_count;
            quant::dequantise(op.table.type, op.table.data + row.token * row_bytes, {streams, width},
                              op.table.codebooks);
            for (int stream = 1; stream < stream_count; ++stream) std::copy_n(streams, width, streams + stream * width);
            if (op.records) token_at(row, row.position) = row.token;
        });
    }

    void mix_streams(const MixStreams& op) override {
        check(op);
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
        projection.out = mix_scratch_.hold<MixLayout>(op.rows).projected;
        batch_.add(projection);
        batch_.run();

        workers_.run(op.rows, [&](int row, Workspace& workspace) {
            kernels_.read_streams(op, row, projection.out_row(row), workspace);
        });
    }

    void multiply(const Multiply& op) override {
        check(op);
        for (const Product& product : op.products) {
            check_input("multiply", op.input, product.matrix, form_for(product.matrix.type));
            check_product_width("multiply", product.matrix.role, product.matrix.inputs);
        }
        for (const Product& product : op.products)
            for (int group = 0; group < product.groups; ++group) batch_.add(job_of(op, product, group));
        batch_.run();
    }

    void quantise(const Quantise& op) override {
        check(op);
        workers_.run(op.rows, [&](int row, Workspace& workspace) { kernels_.quantise(op, row, workspace); });
    }

    void store_keys(const StoreKeys& op) override {
        check(op);
        workers_.run(op.rows.count, [&](int row, Workspace&) { kernels_.store_keys(op, row); });
    }

    void select_keys(const SelectKeys& op) override { indexer_.run(op); }

    void attend(const Attend& op) override {
        check(op);
        const int piece = std::min(workers_.piece_for(op.rows.count, op.heads, 4), max_attention_heads);
        workers_.run_pieces(op.rows.count, op.heads, piece, [&](int row, Range heads, Workspace& workspace) {
            kernels_.attend(op, row, heads, workspace);
        });
    }

    void remember(const AppendKv& op) override {
        check(op);
        append_kv_on_host(op);
    }

    void route(const Route& op) override {
        check(op);
        workers_.run(op.rows.count, [&](int row, Workspace&) { kernels_.route(op, row); });
    }

    void activate(const Activate& op) override {
        check(op);
        cpu::activate(workers_, op);
    }

    void run_experts(const RunExperts& op) override { experts_.run(op); }

    void sample(const Sample& op) override {
        check(op);
        const int samplers = std::min(op.rows.count, int(samplers_.size()));
        workers_.run(samplers, [&](int sampler, Workspace&) {
            for (int row = sampler; row < op.rows.count; row += samplers) {
                const FloatRows logits{op.logits.data + size_t(row) * op.logits.stride, op.logits.stride};
                const Rows one{op.rows.at + row, 1, op.rows.context};
                sample_on_host({one, logits, op.vocabulary, op.sampling + row, op.tokens + row, op.added},
                               samplers_[sampler]);
            }
        });
    }

private:
    [[nodiscard]] int samplers_for(int rows) const {
        return std::clamp(rows, 1, std::min(max_decode_rows, workers_.size()));
    }

    // A group's rows start at the same place in both layouts, because they are whole strips.
    static ProductJob job_of(const Multiply& op, const Product& product, int group) {
        const Matrix& matrix = product.matrix;
        ProductJob job;
        job.type = matrix.type;
        job.codebooks = matrix.codebooks;
        job.interleaved = is_interleaved(matrix.type, Use::Product);
        job.inputs = matrix.inputs;
        job.outputs = matrix.outputs / product.groups;
        job.weights = matrix.data + matrix.file_bytes() / product.groups * group;
        job.rows = op.rows;
        job.input = op.input;
        job.first_column = group * matrix.inputs;
        job.out = {product.out.data + size_t(group) * job.outputs, product.out.stride};
        return job;
    }

    std::string name_;
    const Kernels& kernels_;
    Workers workers_;
    ProductBatch batch_{workers_};
    Experts experts_{workers_};
    Indexer indexer_{workers_};
    Scratch mix_scratch_;
    std::vector<SamplerScratch> samplers_ = std::vector<SamplerScratch>(1);
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Options& options) {
    return std::make_unique<CpuBackend>(options, find_topology());
}

DeviceInfo describe() { return describe(find_topology().name); }

}  // namespace tandem::ops::cpu
