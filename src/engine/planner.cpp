// Chooses the context and the chunk, so that what starts can finish.
#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "engine/internals.h"

namespace tandem::engine {
namespace {

constexpr int default_context = 131072;
constexpr int gpu_chunk = 4096;
constexpr int cpu_chunk = 512;
// Automatic sizes go no lower: below these, a refusal serves the user better than a model that is of no use.
constexpr int least_context = 2048;
constexpr int least_chunk = 64;

// A GPU's driver takes memory outside the plan: its context when the device opens, and kernels and graphs later.
constexpr uint64_t driver_at_start = uint64_t{640} << 20;
constexpr uint64_t driver_later = uint64_t{256} << 20;

uint64_t less(uint64_t bytes, uint64_t taken) { return bytes - std::min(bytes, taken); }
int halved(int size, int least) { return std::min(size, std::max(size / 2, least)); }

class Planner {
public:
    Planner(const ModelFile& file, const Options& options, backend::Backend& backend)
        : file_(file),
          options_(options),
          backend_(backend),
          device_(backend.info()),
          gpu_(!options.reference && device_.id != "cpu"),
          free_(less(device_.free_bytes, gpu_ ? driver_later : 0)),
          budget_(std::min(
              free_, less(options.device_memory.value_or(UINT64_MAX), gpu_ ? driver_at_start + driver_later : 0))) {}

    [[nodiscard]] Plan choose() const {
        const Plan wanted = sized(options_.max_context.value_or(std::min(file_.max_context(), default_context)),
                                  options_.chunk.value_or(gpu_ ? gpu_chunk : cpu_chunk));
        Plan plan = wanted;
        // Each round halves the automatic size that frees more.
        while (plan.total_bytes() > budget_) {
            const Plan shorter = options_.max_context ? plan : sized(halved(plan.context, least_context), plan.chunk);
            const Plan narrower = options_.chunk ? plan : sized(plan.context, halved(plan.chunk, least_chunk));
            const Plan& smaller = shorter.total_bytes() < narrower.total_bytes() ? shorter : narrower;
            if (smaller.total_bytes() >= plan.total_bytes()) refuse_as_too_large(plan);
            plan = smaller;
        }
        if (plan.total_bytes() < wanted.total_bytes())
            plan.notes.push_back(fmt::format("memory is short, so the context is {} and the chunk {}, not {} and {}",
                                             plan.context, plan.chunk, wanted.context, wanted.chunk));
        return plan;
    }

private:
    [[nodiscard]] Plan sized(int context, int chunk) const {
        Plan plan;
        plan.device = device_.id;
        plan.device_name = device_.name;
        plan.context = context;
        plan.chunk = std::min(chunk, context);
        plan.sequences = options_.sequences;
        plan.prefill = options_.prefill;
        const model::MemoryPlan memory =
            model::plan_memory(file_.contents().config, file_.contents().tensors, backend_, capacity_of(plan));
        plan.weight_bytes = memory.weights;
        plan.state_bytes = memory.state;
        plan.scratch_bytes = memory.scratch;
        return plan;
    }

    [[nodiscard]] std::string remedy(const Plan& plan) const {
        if (plan.total_bytes() <= free_) return "raise --device-memory";
        const int context = std::min(plan.context, least_context);
        const int chunk = std::min(plan.chunk, least_chunk);
        if (sized(context, plan.chunk).total_bytes() <= budget_) return "lower --max-ctx";
        if (sized(plan.context, chunk).total_bytes() <= budget_) return "lower --chunk";
        if (sized(context, chunk).total_bytes() <= budget_) return "lower --max-ctx and --chunk";
        if (gpu_) return "use --device cpu";
        return file_.contents().path.empty() ? "write it to a file with `tandem synth`, which is mapped instead"
                                             : "free some memory";
    }

    [[noreturn]] void refuse_as_too_large(const Plan& plan) const {
        refuse("the model does not fit {} ({}): it needs {} (weights {}, a context of {} {}, scratch {}) and {} {}; {}",
               plan.device, plan.device_name, format_bytes(plan.total_bytes()), format_bytes(plan.weight_bytes),
               plan.context, format_bytes(plan.state_bytes), format_bytes(plan.scratch_bytes), format_bytes(budget_),
               budget_ < free_ ? "is allowed" : "is free", remedy(plan));
    }

    const ModelFile& file_;
    const Options& options_;
    backend::Backend& backend_;
    backend::DeviceInfo device_;
    bool gpu_;
    uint64_t free_;
    uint64_t budget_;
};

}  // namespace

model::Capacity capacity_of(const Plan& plan) {
    const model::PrefillMode mode = plan.prefill == PrefillMode::Exact    ? model::PrefillMode::Exact
                                    : plan.prefill == PrefillMode::Sparse ? model::PrefillMode::Sparse
                                                                          : model::PrefillMode::Dense;
    return {.context = plan.context, .chunk = plan.chunk, .sequences = plan.sequences, .prefill = mode};
}

Plan make_plan(const ModelFile& file, const Options& options, backend::Backend& backend) {
    if (options.max_context > file.max_context())
        refuse("--max-ctx {} is beyond the model's context of {}", *options.max_context, file.max_context());
    Plan plan = Planner(file, options, backend).choose();
    if (plan.prefill == PrefillMode::Sparse)
        plan.notes.emplace_back("sparse prefill may round otherwise than decode, which can change the text");
    if (plan.prefill == PrefillMode::Dense)
        plan.notes.push_back(fmt::format(
            "dense prefill attends to every compressed row, so it departs from the model beyond position {}",
            file.first_selecting_position()));
    return plan;
}

}  // namespace tandem::engine
