// Chooses the context, the chunk and the number of owners.
#include "engine/planner.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "device/profiles/profile.h"
#include "engine/cold_planner.h"
#include "engine/internals.h"
#include "engine/shortage.h"

namespace tandem::engine {
namespace {

constexpr int default_context = 131072;
constexpr int least_automatic_pool = 65536;
constexpr int gpu_chunk = 4096;
constexpr int cpu_chunk = 512;
constexpr int most_carried_tokens = 32768;
constexpr int least_automatic_sequences = 8;
constexpr int least_mixed_chunk = 64;

struct Sizes {
    int context, chunk;
};

// Automatic sizes go no lower: below these, a refusal serves the user better than a model that is of no use.
constexpr Sizes least{2048, 64};
// Rather than go below these, a GPU gives some experts to other owners.
constexpr Sizes comfortable{32768, 1024};

// A GPU's driver takes memory outside the plan: its context when the device opens, and kernels and graphs later.
constexpr uint64_t driver_at_start = uint64_t{640} << 20;
constexpr uint64_t driver_later = uint64_t{256} << 20;

int halved(int size, int floor) { return std::min(size, std::max(size / 2, floor)); }

class Planner {
public:
    explicit Planner(const PlanInputs& inputs)
        : inputs_(inputs),
          options_(inputs.options),
          sequences_(options_.sequences > 0 ? options_.sequences : least_automatic_sequences),
          budget_(inputs.machine, inputs.main.spec(), options_.device_memory),
          gpu_(!inputs.main.spec().is_host()),
          wanted_{options_.max_context.value_or(std::min(inputs.file.max_context(), default_context)),
                  options_.chunk.value_or(gpu_ ? gpu_chunk : cpu_chunk)} {}

    // A plan for several owners does not have its experts yet.
    struct Choice {
        Plan plan;
        bool divided;
    };

    // An automatic number of sequences doubles while that changes no other choice and takes little memory. With several
    // owners it must take less, since every byte is taken from the hot experts.
    [[nodiscard]] Choice choose() {
        Choice best = choose_sizes();
        const uint64_t most = best.plan.total_bytes() + budget_.bytes / (best.divided ? 256 : 32);
        while (options_.sequences == 0 && sequences_ < max_sequences) {
            sequences_ *= 2;
            Plan more = sized({best.plan.context, best.plan.chunk}, best.divided, best.plan.batches);
            if (more.total_bytes() > most || needed(more, best.divided) > budget_.bytes) break;
            best.plan = noted(std::move(more));
        }
        return best;
    }

private:
    [[nodiscard]] Choice choose_sizes() const {
        if (asks_for_two_owners(options_) || is_short_of_host_memory(inputs_)) return {for_several_owners(), true};
        const bool may_split = gpu_ && options_.expert_device == "auto";
        const Plan alone = shrunk(wanted_, may_split ? comfortable : least, budget_.bytes, false);
        if (needed(alone, false) <= budget_.bytes) return {noted(alone), false};
        if (!may_split) refuse_as_too_large(alone, false);
        return {for_several_owners(), true};
    }

    // A step of this many prompt rows runs at nearly the rate of a whole chunk. With several owners, a GPU's step takes
    // as long as the cold experts need to cross the link, however few rows it has. So does a CPU's with the disk.
    [[nodiscard]] int mixed_chunk_for(const Plan& plan, bool divided) const {
        const int on_cpu = is_short_of_host_memory(inputs_) ? plan.chunk : plan.chunk / 4;
        const int rows = !gpu_ ? on_cpu : divided ? 2 * plan.chunk : plan.chunk / 2;
        return std::min(std::max(rows, least_mixed_chunk), plan.chunk * plan.batches);
    }

    [[nodiscard]] int pool_for(int context) const {
        if (!options_.pool_tokens) return 0;
        const int64_t wanted = *options_.pool_tokens > 0
                                   ? std::max(*options_.pool_tokens, context)
                                   : std::max<int64_t>(int64_t{2} * context, least_automatic_pool);
        return wanted < int64_t{sequences_} * context ? int(wanted) : 0;
    }

    [[nodiscard]] Plan sized(Sizes sizes, bool divided, int batches = 1) const {
        Plan plan;
        plan.device = budget_.device.id;
        plan.device_name = budget_.device.name;
        plan.runtime = budget_.device.runtime;
        plan.context = sizes.context;
        plan.chunk = std::min(sizes.chunk, sizes.context);
        plan.batches = batches;
        plan.mixed_chunk = mixed_chunk_for(plan, divided);
        plan.sequences = sequences_;
        plan.pool = pool_for(sizes.context);
        plan.routes = inputs_.model.dimensions().experts_used;
        plan.prefill = options_.prefill;
        plan.budget_bytes = budget_.bytes;
        plan.reserve_bytes = budget_.reserve;
        const models::MemoryPlan memory =
            models::plan_memory(inputs_.model, inputs_.main.spec(), capacity_of(plan), divided);
        plan.weight_bytes = memory.weights;
        plan.state_bytes = memory.state;
        plan.scratch_bytes = memory.scratch;
        return plan;
    }

    [[nodiscard]] uint64_t needed(const Plan& plan, bool divided) const {
        return plan.total_bytes() + (divided ? least_for_experts(inputs_, plan) : 0);
    }

    // Each round halves the automatic size that frees more, until the plan fits `bytes` or both are at the floor.
    [[nodiscard]] Plan shrunk(Sizes from, Sizes floor, uint64_t bytes, bool divided) const {
        Plan plan = sized(from, divided);
        while (needed(plan, divided) > bytes) {
            const int context = options_.max_context ? plan.context : halved(plan.context, floor.context);
            const int chunk = options_.chunk ? plan.chunk : halved(plan.chunk, floor.chunk);
            const Plan shorter = sized({context, plan.chunk}, divided);
            const Plan narrower = sized({plan.context, chunk}, divided);
            const Plan& smaller = shorter.total_bytes() < narrower.total_bytes() ? shorter : narrower;
            if (smaller.total_bytes() >= plan.total_bytes()) break;
            plan = smaller;
        }
        return plan;
    }

    // Every byte here is taken from the hot experts, so the state and scratch get a quarter of the room, if that is
    // comfortable, and carrying more tokens through a layer a sixteenth.
    [[nodiscard]] Plan for_several_owners() const {
        const Plan wanted = sized(wanted_, true);
        const uint64_t fixed = needed(wanted, true) - wanted.state_bytes - wanted.scratch_bytes;
        const uint64_t room = less(budget_.bytes, fixed);
        Plan plan = shrunk(wanted_, comfortable, fixed + room / 4, true);
        plan = shrunk({plan.context, plan.chunk}, least, budget_.bytes, true);
        if (needed(plan, true) > budget_.bytes) refuse_as_too_large(plan, true);

        const Sizes sizes{plan.context, plan.chunk};
        const uint64_t for_batch = sized(sizes, true, 2).scratch_bytes - plan.scratch_bytes;
        const uint64_t spare = std::min(room / 16, budget_.bytes - needed(plan, true));
        const int useful = divide_up(std::min(plan.context, most_carried_tokens), plan.chunk);
        if (plan.chunk >= max_decode_rows) {
            const Plan carrying = sized(sizes, true, int(std::min<uint64_t>(useful, 1 + spare / for_batch)));
            if (needed(carrying, true) <= budget_.bytes) plan = carrying;
        }
        return noted(plan);
    }

    [[nodiscard]] Plan noted(Plan plan) const {
        const int chunk = std::min(wanted_.chunk, wanted_.context);
        if (plan.context < wanted_.context || plan.chunk < chunk)
            plan.notes.push_back(fmt::format("memory is short, so the context is {} and the chunk {}, not {} and {}",
                                             plan.context, plan.chunk, wanted_.context, chunk));
        return plan;
    }

    [[nodiscard]] std::string remedy(const Plan& plan, bool divided) const {
        if (needed(plan, divided) <= budget_.free) return "raise --device-memory";
        const auto fits = [&](int context, int chunk) {
            return needed(sized({context, chunk}, divided), divided) <= budget_.bytes;
        };
        const int context = std::min(plan.context, least.context), chunk = std::min(plan.chunk, least.chunk);
        if (fits(context, plan.chunk)) return "lower --max-ctx";
        if (fits(plan.context, chunk)) return "lower --chunk";
        if (fits(context, chunk)) return "lower --max-ctx and --chunk";
        if (options_.hot_experts > 0) return "lower --hot-experts";
        if (gpu_) return divided ? "use --device cpu" : "leave out --expert-device none";
        return inputs_.file.contents().path.empty() ? "write it to a file with `tandem synth`, which is mapped instead"
                                                    : "free some memory";
    }

    [[noreturn]] void refuse_as_too_large(const Plan& plan, bool divided) const {
        const bool capped = budget_.bytes < budget_.free;
        const uint64_t reserve = capped ? budget_.reserve : 0;
        std::string parts = fmt::format("{}weights {}, a context of {} {}, scratch {}", divided ? "dense " : "",
                                        format_bytes(plan.weight_bytes), plan.context, format_bytes(plan.state_bytes),
                                        format_bytes(plan.scratch_bytes));
        if (divided) parts += ", experts " + format_bytes(least_for_experts(inputs_, plan));
        if (reserve > 0) parts += ", the driver " + format_bytes(reserve);
        Shortage shortage(fmt::format("the model does not fit {} ({}): it needs {} ({}) and {} {}; {}", plan.device,
                                      plan.device_name, format_bytes(needed(plan, divided) + reserve), parts,
                                      format_bytes(capped ? *options_.device_memory : budget_.bytes),
                                      capped ? "is allowed" : "is free", remedy(plan, divided)),
                          plan.device, needed(plan, divided) - budget_.bytes);
        shortage.plan = plan;
        throw Shortage(shortage);
    }

    const PlanInputs& inputs_;
    const Options& options_;
    int sequences_;
    Budget budget_;
    bool gpu_;
    Sizes wanted_;
};

void note_approximations(const PlanInputs& inputs, Plan& plan) {
    const std::optional<int> selects_from = inputs.model.first_selecting_position();
    if (plan.prefill == PrefillMode::Dense && selects_from)
        plan.notes.push_back(fmt::format(
            "dense prefill attends to every compressed row, so it departs from the model beyond position {}",
            *selects_from));
    else if (plan.prefill != PrefillMode::Exact)
        plan.notes.push_back(fmt::format("{} prefill may round otherwise than decode, which can change the text",
                                         name_of(plan.prefill)));
    if (const int own = inputs.file.contents().architecture->dimensions().experts_used; plan.routes < own)
        plan.notes.push_back(
            fmt::format("--expert-top-k {} is an approximation: the model uses {} experts, and its answers change",
                        plan.routes, own));
}

}  // namespace

Budget::Budget(const ops::Machine& machine, const ops::DeviceSpec& spec, std::optional<uint64_t> cap)
    : device(machine.info(spec)),
      room(machine.room(device)),
      reserve(spec.is_host() ? 0 : driver_at_start + driver_later),
      free(less(room.bytes, spec.is_host() ? 0 : driver_later)),
      bytes(std::min(free, less(cap.value_or(UINT64_MAX), reserve))) {}

void Budget::note_pool(uint64_t planned, std::vector<std::string>& notes) const {
    if (device.integrated && planned > device.free_bytes)
        notes.push_back(fmt::format("the driver's pool for {} is too small for {}, so it works in host memory",
                                    device.id, format_bytes(planned)));
}

models::Capacity capacity_of(const Plan& plan) {
    return {plan.context, plan.chunk, plan.sequences, plan.prefill, plan.batches, plan.pool};
}

Plan make_plan(const PlanInputs& inputs, std::optional<PlannedOwners>& others) {
    const Options& options = inputs.options;
    if (options.max_context > inputs.file.max_context())
        refuse("--max-ctx {} is beyond the model's context of {}", *options.max_context, inputs.file.max_context());
    const int experts = inputs.model.dimensions().experts;
    if (options.hot_experts.value_or(0) < 0 || options.hot_experts > experts)
        refuse("--hot-experts must be from 0 to the model's {}, not {}", experts, *options.hot_experts);
    const HotnessTables tables(inputs);

    auto [plan, divided] = Planner(inputs).choose();
    try {
        if (divided) others = divide_experts(inputs, tables, plan);
    } catch (Shortage& shortage) {
        shortage.plan = plan;
        shortage.plan.experts.reset();
        throw;
    }
    if (!divided && (tables.prefill || tables.decode))
        plan.notes.emplace_back("one device has every expert, so the hotness table is not used");
    Budget(inputs.machine, inputs.main.spec(), options.device_memory).note_pool(plan.total_bytes(), plan.notes);
    note_approximations(inputs, plan);
    if (options.profile)
        std::tie(plan.profile, plan.profile_sha256) = std::pair(options.profile->name, options.profile->sha256);
    plan.described = inputs.machine.is_described();
    if (plan.described)
        plan.notes.emplace_back("the profile's devices are not here, so this plan is from its description");
    const auto is_gpu = [](const ops::DeviceHandle& device) { return !device.spec().is_host(); };
    plan.graphs = options.graphs && (is_gpu(inputs.main) || (others && std::ranges::any_of(others->devices, is_gpu)));
    if (!options.graphs) plan.notes.emplace_back("graphs are off, so a step's kernels are launched one by one");
    std::ranges::copy(inputs.machine.skipped(), std::back_inserter(plan.notes));
    if (options.device == "auto" && plan.device == "cpu")
        plan.notes.push_back("no GPU is in use: " + inputs.machine.list().without_gpu);
    return plan;
}

}  // namespace tandem::engine
