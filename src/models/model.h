// A model loaded on a back end: its weights, the state of its sequences, and the steps that extend them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "kv/sequence.h"
#include "models/footprint.h"
#include "ops/timed_operations.h"

namespace tandem::models {

// Tokens to append to a sequence. A sequence has at most one run in a step.
struct Run {
    kv::Sequence* sequence;
    std::span<const int32_t> tokens;
    ops::RowSampling sampling{};
};

// The owner of the routed experts that the main device does not hold.
struct SecondOwner {
    std::shared_ptr<ops::Backend> backend;
    experts::Assignment assignment;
    std::shared_ptr<const void> file{};  // see Workload
};

// The architecture and the back end must outlive it, and it must outlive its sequences. A refused step changes nothing.
// One that fails loses the state of its sequences.
class Model {
public:
    Model(const Architecture& architecture, ops::Backend& backend, const Capacity& capacity,
          const device::Progress& progress, const std::optional<SecondOwner>& second = {});

    [[nodiscard]] std::unique_ptr<kv::Sequence> new_sequence() { return std::make_unique<kv::Sequence>(pool_); }
    [[nodiscard]] const kv::StatePool& pool() const { return pool_; }
    [[nodiscard]] bool has_drafter() const { return drafter_ != nullptr; }

    // Captures the graphs of steps of up to so many rows now, so that no request waits for that.
    void capture_decode(int most_rows);
    // Lets `work` prepare the back end for limits other than the model's, and then restores the scratch and the graphs.
    void lend_backend(const std::function<void(ops::Backend&, const ops::Limits&)>& work);
    // Fails if a file whose weights are used where they are mapped has changed. Every step does this before it returns.
    void check_files() const;
    // One step of at most `max_decode_rows` rows. Returns the token sampled after each row, valid until the next step.
    // With `drafts`, the drafter then continues the one run from its last row that those tokens confirm.
    std::span<const int32_t> decode(std::span<const Run> runs, bool drafts = false);
    // Runs only the drafter. It continues a sequence that is not empty from the token that follows it.
    void draft(kv::Sequence& sequence, int32_t next, const ops::RowSampling& sampling);
    // These three describe the last step, which must have drafted.
    [[nodiscard]] std::span<const int32_t> drafted() const;
    [[nodiscard]] std::vector<float> confidences() const;
    [[nodiscard]] std::vector<float> read_draft_logits(int row);

    // One step of at most `step_rows()` rows in the model's prefill mode, without the output head.
    void prefill(std::span<const Run> runs);
    // Runs the output head for at most `max_decode_rows` rows of the last prefill, and samples a token after each.
    std::span<const int32_t> sample(int first_row, int count, const ops::RowSampling& sampling);

    // `row` counts among those that the last `decode` or `sample` returned a token for.
    void read_logits(int row, std::span<float> out);
    // Samples again for such a row, from other logits.
    [[nodiscard]] int32_t resample(int row, std::span<const float> logits);
    // The experts that the last step chose in a layer: [rows][experts_used].
    [[nodiscard]] std::vector<int32_t> read_routes(int layer);

    // It is null with one owner.
    [[nodiscard]] const experts::TwoOwners* owners() const { return owners_.get(); }

    // From now on, adds the routes of every step to `hotness`.
    void count_routes();
    [[nodiscard]] const experts::Hotness& hotness() const { return hotness_; }

    // Timing slows a step a little, and changes no result.
    void time_operations(bool on) { timing_ = on; }
    // The last `decode` or `prefill` must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times() const;

private:
    void check_step(std::span<const Run> runs, int max_rows) const;
    void begin_step(std::span<const Run> runs);
    std::span<const int32_t> run_decode(std::span<const Run> runs, bool drafts);
    void run_prefill(std::span<const Run> runs);
    [[nodiscard]] Batch batch_of(ops::Operations& ops, int first_row, int most_rows) const;
    [[nodiscard]] int decode_key(bool drafts) const;
    void queue_decode(bool drafts);
    void queue_head(const Batch& batch);
    void run_step(int key, experts::StepRows rows, const std::function<void()>& operations);
    void end_step();
    void check_sampled(int row, size_t logits) const;
    ops::Operations& operations_for(int key);
    std::span<const int32_t> read_sampled(int count);

    const Dimensions& sizes_;
    int layers_, draft_block_;
    ops::Backend& backend_;
    Capacity capacity_;
    ops::Limits limits_;
    device::Memory memory_;
    ops::Arena arena_;
    Weights weights_;
    kv::StatePool pool_;
    StepBuffers step_;
    std::unique_ptr<Network> network_;
    Drafter* drafter_;  // null without one
    std::unique_ptr<experts::TwoOwners> owners_;
    std::set<const WatchedFile*> mapped_files_;
    experts::Hotness hotness_;

    std::vector<ops::Row> rows_;
    StepTokens tokens_{};
    int sampled_first_ = 0, sampled_count_ = 0;  // among `rows_`
    bool timing_ = false;
    int last_key_ = 0, captured_rows_ = 0;
    bool drafted_ = false;
    std::map<int, ops::TimedOperations> timed_;  // by key, because a replayed graph does not make its calls again
};

}  // namespace tandem::models
