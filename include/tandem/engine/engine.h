// The library's public interface: plan, load, open a session, generate.
//
//     Engine engine(ModelFile("model.gguf"), options);
//     engine.load();
//     Generation answer = engine.open_session().generate(prompt, {.max_tokens = 100});
//
// Bad input throws InputError and a failed run RunError. An engine and its sessions serve one thread at a time.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tandem/base/activity.h"
#include "tandem/base/export.h"
#include "tandem/engine/model_file.h"
#include "tandem/engine/options.h"
#include "tandem/engine/plan.h"
#include "tandem/engine/session.h"

namespace tandem::engine {

using tandem::OperationTime;
using tandem::OwnerActivity;

// Since loading. With one owner it is all zeros.
struct PlacementReport {
    OwnerActivity decode, prefill;
    uint64_t swaps = 0;
    uint64_t streamed_bytes = 0;
    double link_rate = 0;       // in bytes a second, as measured at start
    double borrowing_rate = 0;  // likewise, of experts that main borrows while the second owner reads
    int shared_peer_width = 0;  // what the stage planner would give the second owner of the shared expert
};

// The files that an engine with these options reads: the model's, the drafter's and the tables.
TANDEM_API std::vector<std::filesystem::path> input_files(const ModelFile& file, const Options& options);

class TANDEM_API Engine {
public:
    // Opens the device and plans, without reading weights. Refuses what does not fit, and names the option that helps.
    Engine(ModelFile file, const Options& options);

    [[nodiscard]] const ModelFile& file() const;
    [[nodiscard]] const Plan& plan() const;
    // Refuses a prompt that is empty, beyond the context or has an id out of range. It needs no weights.
    void check_prompt(std::span<const Token> prompt) const;

    // Progress may throw to abandon the load.
    void load(const std::function<void(uint64_t done, uint64_t total)>& progress = {});
    // A session keeps the loaded model alive.
    [[nodiscard]] Session open_session();

    // In bytes a second. It borrows device memory, so it is best called before loading.
    [[nodiscard]] double measure_read_rate();
    // The same for the second owner, or 0.
    [[nodiscard]] double measure_peer_read_rate();
    [[nodiscard]] PlacementReport placement_report() const;
    // The routes of every step so far, as a hotness CSV. It needs `count_routes`.
    [[nodiscard]] std::string hotness() const;
    // As the driver or the system reports it, so with other programs' share.
    [[nodiscard]] uint64_t device_memory_in_use() const;
    // The number of different experts that the last step read, as a mean over the layers.
    [[nodiscard]] double distinct_experts();
    // Timing slows a step a little, and changes no result.
    void time_operations(bool on);
    // Of the last step, which must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times();

private:
    friend class Scheduler;

    std::shared_ptr<Runtime> runtime_;
};

}  // namespace tandem::engine
