// A model's forward pass, bound to memory. Decode, verification and prefill differ only in their rows.
#pragma once

#include <span>
#include <vector>

#include "experts/owners.h"
#include "models/capacity.h"
#include "models/weights.h"

namespace tandem::models {

// What the host writes before a step, in one copy.
struct StepSettings {
    int32_t live_rows;                                // in a decode step, the rows after these are padding
    ops::RowSampling sampling[ops::max_decode_rows];  // for each row of logits
};

// The same for a step that drafts.
struct DraftSettings {
    ops::SampledRun runs[ops::max_decode_rows];
    ops::RowSampling sampling[ops::max_decode_rows];  // for each run
};

// What the host reads after a step, in one copy.
struct StepTokens {
    int32_t sampled[ops::max_decode_rows];
    int32_t chain[2 * ops::max_decode_rows];     // [1 + block][runs]: the last token kept, and then the drafts
    float confidences[ops::max_decode_rows][4];  // [runs][block]; a row of an output is at least four floats wide
};

// The device memory that the host writes before a step or reads after it, whatever the model.
struct StepBuffers {
    ops::Row* rows;
    StepSettings* settings;
    DraftSettings* drafts;
    StepTokens* tokens;
    int32_t* chosen;  // the routes of every row, for each layer
    size_t chosen_stride;

    struct Prediction {
        ops::FloatRows logits;
        int32_t* chosen;
        float* weights;
    } prediction;  // of the next layer's routes, in decode

    ops::FloatRows logits;   // of at most `max_decode_rows`
    ops::RowScores* scores;  // for each of those rows
    ops::FloatRows biases;   // for each sequence
    uint32_t* allowed;       // one mask

    ops::RingSnapshot* snapshots;
    std::byte* snapshot_rings;  // for each of those
    size_t snapshot_stride;
    std::byte* padding_page;  // takes the state of padding rows, with the first snapshot's rings
    std::byte** padding_page_table;

    [[nodiscard]] int32_t* chosen_in(int layer) const { return chosen + layer * chosen_stride; }
};

// Some consecutive rows of a step, and how to compute them.
struct Batch {
    ops::Operations& ops;
    experts::Owners* owners;  // null where the main device has every expert
    ops::Rows rows;
    int first_row = 0;                      // in the step
    PrefillMode mode = PrefillMode::Exact;  // decode is always exact
    const int32_t* live_rows = nullptr;     // for ops::Route; null where no row can be padding
    ops::RingSnapshots snapshots{};
    std::span<const int> leads{};  // of each row, on the host; see HalfDepth. Without any, all are 0

    // The stretches of rows whose leads are at most `reach`. They have no snapshots, unless one is the whole batch.
    [[nodiscard]] std::vector<Batch> within(int reach) const;

    // Describes those products in this batch's prefill mode. The result points to them.
    [[nodiscard]] ops::Multiply multiply_op(const ops::Activations& input, std::span<const ops::Product> products,
                                            ops::Dependency after) const;
    // One launch for the products that read one input. Matrices that the layer does not have are left out.
    void multiply(const ops::Activations& input, std::initializer_list<ops::Product> products,
                  ops::Dependency after = {}) const;
    // One product, whose result is also rounded for the next.
    void multiply_and_round(const ops::Activations& input, const ops::Product& product, const ops::Activations& rounded,
                            ops::Dependency after) const;
    // The same as `multiply`, but never with approximate arithmetic.
    void multiply_exactly(const ops::Activations& input, std::initializer_list<ops::Product> products) const;

    // Guesses the next layer's routes, by giving this layer's input to its router. It replaces the buffers of `route`.
    [[nodiscard]] const int32_t* predict(const ops::Activations& input, const ops::Matrix& router, ops::Route route,
                                         const StepBuffers& step) const;
    // Sends a layer's cold routes to their owners, and returns the part that is left for the main device.
    [[nodiscard]] ops::RunExperts dispatch(int layer, const ops::RunExperts& routed,
                                           const experts::Predictor& predictor) const;
    // Takes what `dispatch` returned. Afterwards its output has every route.
    void combine(int layer, const ops::RunExperts& routed) const;
};

// A draft model that reads the target's hidden states and keeps its own state beside the target's.
class Drafter {
public:
    virtual ~Drafter() = default;

    // The host calls one of these before a step is queued or its graph replayed. `rows` have whole runs and no padding.
    // The snapshots name rows of the step, in ascending order.
    virtual void before_decode(ops::Backend& backend, std::span<const ops::Row> rows, bool drafts) = 0;
    virtual void before_prefill(ops::Backend& backend, std::span<const ops::Row> rows,
                                std::span<const ops::RingSnapshot> snapshots) = 0;
    // Finishes the updates of its state that earlier steps deferred.
    virtual void flush(ops::Backend& backend) = 0;

    // These queue operations. Each updates its state from the step that the target has just run. A decode step that
    // does not draft skips the first.
    virtual void after_decode(const Batch& batch) const = 0;
    virtual void after_prefill(ops::Operations& ops) const = 0;
    // For that many runs of DraftSettings, drafts the block that follows the rows which the sampled tokens confirm,
    // into StepTokens.
    virtual void draft(const Batch& batch, int runs) const = 0;

    // The chance that each of a run's drafts is accepted, or nothing if it has no head for that.
    [[nodiscard]] virtual std::vector<float> confidences(const StepTokens& tokens, int run) const = 0;
    // `row` counts the drafts of all runs.
    virtual void read_logits(device::Device& device, int row, std::span<float> out) const = 0;
};

// The tokens of one run of a step.
struct TokenRun {
    std::span<const int32_t> sequence;  // up to the run's end
    int rows = 0;
    std::span<const int32_t> upcoming{};  // the rest of its prompt
};

// Inputs of some layers that depend only on token ids, and that the host reads from a table on disk. The layers before
// are queued first, so the device works while the host waits for the disk.
class HostInputs {
public:
    virtual ~HostInputs() = default;

    // They are in ascending order.
    [[nodiscard]] virtual std::span<const int> layers() const = 0;
    // The runs must stay as they are until the step ends.
    virtual void begin_step(std::span<const TokenRun> runs) = 0;
    // Reads and uploads a layer's input for every row of the step.
    virtual void supply(device::Device& device, int layer) = 0;
};

// Its functions only queue operations, so a graph that captures them serves later steps too.
class Network {
public:
    virtual ~Network() = default;

    // From the rows' tokens to the input of the first layer.
    virtual void embed(const Batch& batch) const = 0;
    // From there to the input of the next layer, or of the output head. In prefill every batch of a step passes a
    // layer before any starts the next.
    virtual void run_layer(const Batch& batch, int layer) const = 0;
    // The output head, for at most `max_decode_rows`.
    virtual void compute_logits(const Batch& batch, ops::FloatRows out) const = 0;

    [[nodiscard]] virtual Drafter* drafter() { return nullptr; }
    [[nodiscard]] virtual HostInputs* host_inputs() { return nullptr; }
};

}  // namespace tandem::models
