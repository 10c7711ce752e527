// A model on its devices: plan, load, open a session, generate.
//
//     Engine engine(ModelFile("model.gguf"), options);
//     engine.load();
//     Generation reply = engine.open_session().generate(prompt, {.max_tokens = 100});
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

using tandem::DiskActivity;
using tandem::OperationTime;
using tandem::OwnerActivity;
using tandem::OwnerReport;

// What the owners of the routed experts have done since loading; see docs/placement.md. All zeros with one owner.
struct PlacementReport {
    OwnerActivity decode, prefill;
    uint64_t swaps = 0;                 // of a hot expert for a cold one, by adaptive placement
    uint64_t streamed_bytes = 0;        // cold experts that prefill copied to the main device
    double link_rate = 0;               // bytes a second from the host to the main device, measured at load
    double borrowing_rate = 0;          // the same for on-demand expert fetch, while the second owner reads too
    int shared_peer_width = 0;          // how much of a shared expert's width would be worth giving to the second owner
    int shared_width = 0;               // that expert's whole width, or 0 for a model without one
    std::vector<OwnerReport> owners{};  // those of the plan, and then a disk tier that has stood in for a lost one
};

// The files that an engine with these options reads: the model, the drafter, and hotness and tuning tables.
TANDEM_API std::vector<std::filesystem::path> input_files(const ModelFile& file, const Options& options);

class TANDEM_API Engine {
public:
    // Opens the device and plans, without reading weights. Refuses what does not fit, and names the option that helps.
    Engine(ModelFile file, const Options& options);
    // Serves the project's own code, which can see a Runtime.
    explicit Engine(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

    [[nodiscard]] const ModelFile& file() const;
    [[nodiscard]] const Plan& plan() const;
    // Refuses a prompt that is empty, beyond the context or has an id out of range. It needs no weights.
    void check_prompt(std::span<const Token> prompt) const;

    // Reads the weights, once. `progress` gets bytes, and may throw to abandon the load.
    void load(const std::function<void(uint64_t done, uint64_t total)>& progress = {});
    // `Options::sequences` sessions may be open at once. Each keeps the loaded model alive.
    [[nodiscard]] Session open_session();

    [[nodiscard]] PlacementReport placement_report() const;
    // The routes of every step so far, as a hotness table in CSV. It needs `Options::count_routes`.
    [[nodiscard]] std::string hotness() const;
    // Bytes as the driver or the system reports them, so other programs' memory is included.
    [[nodiscard]] uint64_t device_memory_in_use() const;

    // Benchmark hooks. They forward to internals for `tandem bench`, and stay here because 0.1 offered them. Running a
    // model needs none of them.

    // The main device's memory bandwidth in bytes a second. It takes device memory, so call it before loading.
    [[nodiscard]] double measure_read_rate();
    // The same for the second owner, or 0 without one.
    [[nodiscard]] double measure_peer_read_rate();
    // The number of different experts that the last step read, as a mean over the layers.
    [[nodiscard]] double distinct_experts();
    // Timing slows a step a little, and changes no result.
    void time_operations(bool on);
    // The times of the last step, which must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times();

private:
    friend class Scheduler;

    std::shared_ptr<Runtime> runtime_;
};

}  // namespace tandem::engine
