#include "ops/core/reference/family.h"
#include "ops/core/host/embedding.h"
#include "ops/core/host/sampler.h"

namespace tandem::ops::reference {

namespace {

struct Sampler final : FamilyState {
    SamplerScratch scratch;

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        return SamplerScratch::bytes(limits.vocabulary);
    }
    void prepare(const Limits& limits) override { scratch = SamplerScratch(limits.vocabulary); }
};

void embed(const Embed& op) {
    for (int row = 0; row < op.rows.count; ++row) embed_row_on_host(op, row);
}

}  // namespace

void add_core_kernels(KernelTable& table) {
    table.add<Embed>(embed);
    table.add<LookUp>(look_up_on_host);
    table.add<AddNorm>(add_norm);
    table.add<Multiply>(multiply);
    table.add<Quantise>(quantise);
    table.add<Route>(route);
    table.add<Activate>(activate);
    table.add<RunExperts>(run_experts);
    table.add<Sample>([&sampler = table.add_state<Sampler>()](const Sample& op) {
        for (int row = 0; row < op.rows.count; ++row) sample_row_on_host(op, row, sampler.scratch);
    });
    table.add<Score>([](const Score& op) {
        for (int row = 0; row < op.rows; ++row) score_row_on_host(op, row);
    });
}

}  // namespace tandem::ops::reference
