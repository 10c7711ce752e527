// A model loaded on a back end: its weights, the state of its sequences, and the steps that extend them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "experts/two_owners.h"
#include "kv/sequence.h"
#include "models/capacity.h"
#include "models/deepseek4/workspace.h"
#include "ops/timed_operations.h"

namespace tandem::models {

struct Forward;

// Tokens to append to a sequence. A sequence has at most one run in a step.
struct Run {
    Sequence* sequence;
    std::span<const int32_t> tokens;
    ops::RowSampling sampling{};
};

// Who has the routed experts that the main device does not.
struct SecondOwner {
    std::shared_ptr<ops::Backend> backend;
    experts::Assignment layout;
    std::shared_ptr<const void> file{};  // see Workload
};

// The back end, and the container that the tensors point into, must outlive it. It must outlive its sequences.
// A refused step changes nothing.
class Model {
public:
    Model(const Config& config, const Tensors& tensors, ops::Backend& backend, const Capacity& capacity,
          const device::Progress& progress, const std::optional<SecondOwner>& second = {});

    [[nodiscard]] const Config& config() const { return config_; }
    [[nodiscard]] std::unique_ptr<Sequence> new_sequence() { return std::make_unique<Sequence>(pool_); }
    [[nodiscard]] const StatePool& pool() const { return pool_; }

    // Records the steps of up to so many rows now, so that no answer waits for that.
    void record_decode(int most_rows);
    // One step of at most `max_decode_rows` rows. Gives the token drawn after each row, valid until the next step.
    // With `drafts`, the drafter then continues the one run from its last row that the draws confirm.
    std::span<const int32_t> decode(std::span<const Run> runs, bool drafts = false);
    // Only the drafter's part: continues a sequence that is not empty from the token that follows it.
    void draft(Sequence& sequence, int32_t next, const ops::RowSampling& sampling);
    // Of the last step, which must have drafted. There are no confidences if the drafter has no head for them.
    [[nodiscard]] std::span<const int32_t> drafted() const;
    [[nodiscard]] std::vector<float> confidences() const;
    [[nodiscard]] std::vector<float> read_draft_logits(int row);

    // One step of at most `step_rows()` rows in the model's prefill mode, without the output head.
    void prefill(std::span<const Run> runs);
    // The output head for at most `max_decode_rows` rows of the last prefill. Gives the token drawn after each.
    std::span<const int32_t> draw(int first_row, int count, const ops::RowSampling& sampling);

    // Of one of the rows that the last `decode` or `draw` gave a token for.
    void read_logits(int row, std::span<float> out);
    // Draws again for such a row, from other logits.
    [[nodiscard]] int32_t redraw(int row, std::span<const float> logits);
    // The experts that the last step chose in a layer: [rows][experts_used].
    [[nodiscard]] std::vector<int32_t> read_routes(int layer);

    // Null with one owner.
    [[nodiscard]] const experts::TwoOwners* owners() const { return owners_.get(); }

    // From now on, adds the routes of every step to `hotness`.
    void count_routes();
    [[nodiscard]] const experts::Hotness& hotness() const { return hotness_; }

    // Timing slows a step a little, and changes no result.
    void time_operations(bool on) { timing_ = on; }
    // Of the last `decode` or `prefill`, which must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times() const;

private:
    void begin_step(std::span<const Run> runs, int max_rows);
    [[nodiscard]] Forward forward(ops::Operations& ops, int first_row, int most_rows) const;
    [[nodiscard]] int decode_key(bool drafts) const;
    void queue_decode(bool drafts);
    void run_step(int key, experts::StepRows rows, const std::function<void()>& operations);
    void end_step();
    [[nodiscard]] int choose_tapped_rows();
    void put_off_taps();
    void settle_taps();
    void check_drawn(int row, size_t logits) const;
    ops::Operations& operations_for(int key);
    std::span<const int32_t> read_drawn(int count);

    Config config_;
    ops::Backend& backend_;
    Capacity capacity_;
    device::Memory memory_;
    ops::Arena arena_;
    Weights weights_;
    StatePool pool_;
    Workspace work_;
    std::unique_ptr<experts::TwoOwners> owners_;
    experts::Hotness hotness_;

    std::vector<ops::Row> rows_;
    StepTokens tokens_{};
    int drawn_first_ = 0, drawn_count_ = 0;  // among `rows_`
    std::vector<ops::Row> owed_;             // rows whose taps wait in the workspace
    bool timing_ = false;
    int last_key_ = 0;
    bool drafted_ = false;
    std::map<int, ops::TimedOperations> timed_;  // by key, because a recorded step does not make its calls again
};

}  // namespace tandem::models
