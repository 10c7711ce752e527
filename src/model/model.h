// A model loaded on a back end: its weights, the state of its sequences, and the steps that extend them.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "model/sequence.h"
#include "model/timed_operations.h"
#include "model/workspace.h"

namespace tandem::model {

enum class PrefillMode {
    Exact,   // the same bytes as decode
    Sparse,  // the same attention, in the fastest arithmetic that the device has
    Dense,   // as Sparse, attending to every compressed row: not the model beyond position 4 · top_k + 3
};

// What memory is set aside for.
struct Capacity {
    int context = 0;                       // tokens in each sequence
    int chunk = backend::max_decode_rows;  // rows in a step of prefill
    int sequences = 1;
    PrefillMode prefill = PrefillMode::Exact;
};

// In bytes of the back end's memory. Weights that are used where they are mapped take none.
struct MemoryPlan {
    uint64_t weights = 0, state = 0, scratch = 0;

    [[nodiscard]] uint64_t total() const { return weights + state + scratch; }
};

// Reads no weights and allocates nothing on the device. Refuses what the back end cannot run.
MemoryPlan plan_memory(const Config& config, const Tensors& tensors, backend::Backend& backend,
                       const Capacity& capacity);

// Tokens to append to a sequence. A sequence has at most one run in a step.
struct Run {
    Sequence* sequence;
    std::span<const int32_t> tokens;
    backend::Sampling sampling{};
};

// The back end, and the container that the tensors point into, must outlive it. It must outlive its sequences.
// A refused step changes nothing.
class Model {
public:
    Model(const Config& config, const Tensors& tensors, backend::Backend& backend, const Capacity& capacity,
          const backend::Progress& progress);

    [[nodiscard]] const Config& config() const { return config_; }
    [[nodiscard]] std::unique_ptr<Sequence> new_sequence() { return std::make_unique<Sequence>(pool_); }

    // One step of at most `max_decode_rows` rows. Gives the token drawn after each row, valid until the next step.
    std::span<const int32_t> decode(std::span<const Run> runs);

    // One step of at most `chunk` rows in the model's prefill mode, without the output head.
    void prefill(std::span<const Run> runs);
    // The output head for at most `max_decode_rows` rows of the last prefill. Gives the token drawn after each.
    std::span<const int32_t> draw(int first_row, int count, const backend::Sampling& sampling);

    // Of one of the rows that the last `decode` or `draw` gave a token for.
    void read_logits(int row, std::span<float> out);
    // The experts that the last step chose in a layer: [rows][experts_used].
    [[nodiscard]] std::vector<int32_t> read_routes(int layer);

    // Timing slows a step a little, and changes no result.
    void time_operations(bool on) { timing_ = on; }
    // Of the last `decode` or `prefill`, which must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times() const;

private:
    void begin_step(std::span<const Run> runs, int max_rows);
    [[nodiscard]] backend::Rows step_rows() const;
    backend::Operations& operations_for(int key);
    std::span<const int32_t> read_drawn(int count);

    Config config_;
    backend::Backend& backend_;
    Capacity capacity_;
    backend::Memory memory_;
    backend::Arena arena_;
    Weights weights_;
    StatePool pool_;
    Workspace work_;

    std::vector<backend::Row> rows_;
    std::vector<int32_t> drawn_;
    bool timing_ = false;
    int last_key_ = 0;
    std::map<int, TimedOperations> timed_;  // by key, because a recorded step does not make its calls again
};

}  // namespace tandem::model
