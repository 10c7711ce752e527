#include "ops/core/cpu/family.h"
#include "ops/core/checks.h"
#include "ops/core/cpu/experts.h"
#include "ops/core/cpu/weights.h"
#include "ops/core/host/embedding.h"
#include "ops/core/host/sampler.h"

namespace tandem::ops::cpu {

namespace {

// Divides each operation into tasks for the workers.
class CoreFamily final : public FamilyState {
public:
    explicit CoreFamily(Workers& workers) : workers_(workers) {}

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        return Experts::scratch_bytes(limits) + samplers_for(limits.rows) * SamplerScratch::bytes(limits.vocabulary);
    }

    void prepare(const Limits& limits) override {
        experts_.prepare(limits);
        samplers_.assign(samplers_for(limits.rows), SamplerScratch(limits.vocabulary));
    }

    void run(const Embed& op) {
        workers_.run(op.rows.count, [&](int row, Workspace&) { embed_row_on_host(op, row); });
    }

    void run(const Multiply& op) {
        for (const Product& product : op.products) {
            check_input("multiply", op.input, product.matrix, form_for(product.matrix.type));
            check_product_width("multiply", product.matrix.role, product.matrix.inputs);
        }
        for (const Product& product : op.products)
            for (int group = 0; group < product.groups; ++group) batch_.add(job_of(op, product, group));
        batch_.run();
        if (op.rounded.width > 0) run(op.rounding());
    }

    void run(const Quantise& op) {
        workers_.run(op.rows, [&](int row, Workspace& workspace) { kernels_.quantise(op, row, workspace); });
    }

    void run(const AddNorm& op) {
        workers_.run(op.rows, [&](int row, Workspace& workspace) { kernels_.add_norm(op, row, workspace); });
    }

    void run(const Route& op) {
        workers_.run(op.rows.count, [&](int row, Workspace&) {
            kernels_.route(op, row);
            if (op.pads(row)) std::fill_n(op.chosen + size_t(row) * op.used, op.used, no_expert);
        });
    }

    void run(const Activate& op) { activate(workers_, op); }
    void run(const RunExperts& op) {
        experts_.run(op);
        if (op.beside != nullptr) run(*op.beside);
    }

    void run(const Sample& op) {
        const int samplers = std::min(op.rows.count, int(samplers_.size()));
        workers_.run(samplers, [&](int sampler, Workspace&) {
            for (int row = sampler; row < op.rows.count; row += samplers)
                sample_row_on_host(op, row, samplers_[sampler]);
        });
    }

    void run(const Score& op) {
        workers_.run(op.rows, [&](int row, Workspace&) { score_row_on_host(op, row); });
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

    Workers& workers_;
    const Kernels& kernels_ = kernels_for(workers_.instruction_set());
    ProductBatch batch_{workers_};
    Experts experts_{workers_};
    std::vector<SamplerScratch> samplers_ = std::vector<SamplerScratch>(1);
};

}  // namespace

void add_core_kernels(KernelTable& table, Workers& workers) {
    const auto run = [&family = table.add_state<CoreFamily>(workers)](const auto& op) { family.run(op); };
    table.add<Embed>(run);
    table.add<LookUp>(look_up_on_host);
    table.add_checked<Multiply, Quantise, AddNorm, Route, Activate, RunExperts, Sample, Score>(run);
}

}  // namespace tandem::ops::cpu
