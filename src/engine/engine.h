// The library's public interface: plan, load, open a session, generate.
//
//     Engine engine(ModelFile("model.gguf"), options);
//     engine.load();
//     Generation answer = engine.open_session().generate(prompt, {.max_tokens = 100});
//
// Bad input throws InputError and a failed run RunError. An engine and its sessions serve one thread at a time.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/model_file.h"
#include "engine/options.h"
#include "engine/session.h"

namespace tandem::engine {

// Every automatic choice, and the device memory that they need. Nothing more is allocated after loading.
struct Plan {
    std::string device;       // "cpu", "cuda:0" or "reference"
    std::string device_name;  // "NVIDIA H200"
    int context = 0;
    int chunk = 0;
    int sequences = 1;
    PrefillMode prefill = PrefillMode::Exact;
    uint64_t weight_bytes = 0;  // without those that are used where the file is mapped
    uint64_t state_bytes = 0;
    uint64_t scratch_bytes = 0;
    std::vector<std::string> notes;  // for the log: approximations, and sizes that memory cut short

    [[nodiscard]] uint64_t total_bytes() const { return weight_bytes + state_bytes + scratch_bytes; }
};

struct OperationTime {
    std::string name;
    int calls = 0;
    double seconds = 0;
    uint64_t bytes = 0;  // of the weights and stored keys that it read
};

class Engine {
public:
    // Opens the device and plans, without reading weights. Refuses what does not fit, and names the option that helps.
    Engine(ModelFile file, const Options& options);

    [[nodiscard]] const ModelFile& file() const;
    [[nodiscard]] const Plan& plan() const;
    // Refuses a prompt that is empty, beyond the context or has an id out of range. It needs no weights.
    void check_prompt(std::span<const Token> prompt) const;

    // Progress is in bytes, and may throw to abandon the load.
    void load(const std::function<void(uint64_t done, uint64_t total)>& progress = {});
    // A session keeps the loaded model alive.
    [[nodiscard]] Session open_session();

    // In bytes a second. It borrows device memory, so it is best called before loading.
    [[nodiscard]] double measure_read_rate();
    // As the driver or the system reports it, so with other programs' share.
    [[nodiscard]] uint64_t device_memory_in_use() const;
    // The number of different experts that the last step read, as a mean over the layers.
    [[nodiscard]] double distinct_experts();
    // Timing slows a step a little, and changes no result.
    void time_operations(bool on);
    // Of the last step, which must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times();

private:
    std::shared_ptr<Runtime> runtime_;
};

}  // namespace tandem::engine
