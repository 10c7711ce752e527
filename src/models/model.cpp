#include "models/model.h"

#include "base/watched_file.h"

namespace tandem::models {
namespace {

device::Memory allocate(const Architecture& model, ops::Backend& backend, const Capacity& capacity, bool divided) {
    const MemoryPlan plan = plan_memory(model, backend, capacity, divided);
    const ops::Limits limits = limits_of(model, capacity);
    backend.prepare(limits);
    return backend.allocate(plan.total() - backend.scratch_bytes(limits));
}

// Reports a stage of loading as the part of the whole between two fractions.
device::Progress stage_of(const device::Progress& progress, double from, double to) {
    return [=](uint64_t done, uint64_t total) {
        constexpr double whole = 1 << 20;
        if (!progress) return;
        if (to - from == 1) return progress(done, total);
        progress(uint64_t(whole * (from + (to - from) * double(done) / double(total))), uint64_t(whole));
    };
}

// The share of the file's bytes that are not routed experts.
double dense_share(const Architecture& model) {
    uint64_t total = 0;
    for (const WeightSpec& spec : model.weights()) total += spec.tensor != nullptr ? spec.tensor->bytes : 0;
    return 1 - double(model.routed_expert_bytes()) / double(total);
}

}  // namespace

Model::Model(const Architecture& architecture, ops::Backend& backend, const Capacity& capacity,
             const device::Progress& progress, const std::optional<OtherOwners>& others)
    : architecture_(architecture),
      backend_(backend),
      capacity_(capacity),
      memory_(allocate(architecture, backend, capacity, others.has_value())),
      arena_(memory_.get()),
      weights_(place_weights(architecture, backend, arena_, others.has_value())),
      pool_(architecture.state(backend), capacity.pool_size(), backend, arena_),
      step_(take_step_buffers(architecture, backend, capacity, arena_)),
      network_(architecture.bind({weights_, step_, backend, capacity_, arena_})),
      mapped_files_(weights_.mapped_files()) {
    const double own_share = others ? dense_share(architecture) : 1;
    weights_.load(backend, stage_of(progress, 0, own_share));
    backend.upload(step_.padding_page_table, &step_.padding_page, sizeof step_.padding_page);
    if (Drafter* drafter = network_->drafter())
        pool_.flush = [this, drafter] {
            drafter->flush(backend_);
            check_files();
        };
    if (!others) return;
    experts::Workload workload = workload_of(architecture, capacity);
    workload.file = others->file;
    if (std::ranges::count(others->assignment.shares, experts::Holds::Mapping, &experts::Share::holds) > 0)
        for (const experts::ExpertLayer& layer : workload.layers)
            for (const gguf::Tensor* part : layer.parts) mapped_files_.insert(part->file);
    owners_ =
        std::make_unique<experts::Owners>(workload, others->assignment, backend, stage_of(progress, own_share, 1));
}

void Model::check_files() const {
    for (const WatchedFile* file : mapped_files_) file->check_unchanged();
}

}  // namespace tandem::models
