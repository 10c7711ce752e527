// Runs a step: decode, verify and prompt rows of any sequences, in one forward pass. No row's result depends on the
// others.
#pragma once

#include <map>

#include "models/model.h"
#include "ops/timed_operations.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

// Tokens to append to a sequence. A sequence has at most one run in a step.
struct Run {
    enum class Kind {
        Decode,     // a token is sampled after every row
        Chunk,      // of a prompt, in the model's prefill mode
        LastChunk,  // the same, and a token is sampled after its last row
    };

    kv::Sequence* sequence = nullptr;
    std::span<const Token> tokens{};
    Kind kind = Kind::Decode;
    ops::RowSampling sampling{};
    std::optional<int> alternatives{};  // asks for scores, with that many of the best tokens
    bool drafts = false;                // the drafter continues from the last row that the sampled tokens confirm

    // The rest is for a prompt's chunk.
    std::vector<int> snapshots{};     // ascending lengths inside the run, at which to copy the ring buffers
    std::span<const Token> scored{};  // the tokens that follow its first rows, for `prompt_scores`
    LogitsCallback on_logits{};       // it must not throw
    int logits_from = 0;              // the first position that it is called for
    // The tokens of the prompt that follow, and the next length, from the run's end on, at which the state must be
    // whole. By default that is the run's end.
    std::span<const Token> upcoming{};
    int whole_at = 0;

    [[nodiscard]] int samples() const {
        return kind == Kind::Decode ? int(tokens.size()) : int(kind == Kind::LastChunk);
    }
};

// What a step gave one run. Its views, and the rows of logits that it names, last until the next step.
struct RunResult {
    int first_sample = 0;  // among the step's rows of logits
    std::span<const Token> sampled{};
    std::span<const ops::RowScores> scores{};  // of those tokens, if the run asked
    Draft draft{};
    std::vector<kv::SavePoint> snapshots{};
    std::vector<ScoredToken> prompt_scores{};
};

// Turns a row's scores into log-probabilities, for the token that has this logit.
ScoredToken scored_token(const ops::RowScores& scores, Token token, float logit, int alternatives);

// A step without prompt rows has at most `max_decode_rows`, and is a graph on a GPU. Any other has at most the
// capacity's `step_rows()`. A refused step changes nothing, and one that fails loses the state of its sequences.
class Runner {
public:
    // The model must outlive it.
    explicit Runner(models::Model& model);

    std::vector<RunResult> run(std::span<const Run> runs);

    // Puts a request's biases on the device, for RowSampling::biases. They last until the next call for that sequence.
    [[nodiscard]] const float* store_biases(const kv::Sequence& sequence, std::span<const TokenBias> biases);
    // These serve the rows of logits of the last step, when a guide overrules a sample.
    [[nodiscard]] Token resample(int sample, std::span<const uint32_t> allowed);
    [[nodiscard]] float logit_of(int sample, Token token) const;
    // The drafter continues again from these rows of logits, with the tokens that were kept in place of the samples.
    struct Kept {
        int sample;
        Token token;
    };
    [[nodiscard]] std::vector<Draft> draft_again(std::span<const Kept> kept);
    // It is valid until the next call.
    [[nodiscard]] std::span<float> read_logits(int sample);

    // The most runs that may draft in a step, which is 0 without a drafter.
    [[nodiscard]] int max_drafting_runs() const;
    // Captures the graphs of decode steps of up to so many rows now, so that no request waits for that.
    void capture_graphs(int most_rows);
    // Lets `work` prepare the back end for limits other than the model's, and then restores the scratch and the graphs.
    void lend_backend(const std::function<void(ops::Backend&, const ops::Limits&)>& work);

    // From now on, adds the routes of every step to `hotness`.
    void count_routes();
    [[nodiscard]] const experts::Hotness& hotness() const { return hotness_; }
    // The experts that the last step chose in a layer: [rows][experts_used].
    [[nodiscard]] std::vector<int32_t> read_routes(int layer) const;
    // Timing slows a step a little, and changes no result.
    void time_operations(bool on) { timing_ = on; }
    // The last step must have been timed.
    [[nodiscard]] std::vector<OperationTime> operation_times() const;

private:
    // Operations that are captured as one graph.
    struct Graph {
        int key;
        std::function<void(ops::Operations&)> queue;
        std::vector<int> host_layers{};  // whose inputs the host must supply first
    };

    void check(std::span<const Run> runs) const;
    void begin(std::span<const Run> runs, std::span<RunResult> results);
    void finish(std::span<const Run> runs, std::span<RunResult> results);

    [[nodiscard]] int padded(int rows) const;
    [[nodiscard]] std::vector<Graph> graphs_of(int rows, int drafting) const;
    void capture(const Graph& graph);
    void replay(int rows, int drafting);
    void run_decode();
    void run_with_prompts(std::span<const Run> runs, std::span<RunResult> results);
    void run_layers(std::span<const ops::RingSnapshot> snapshots);
    void find_leads(std::span<const Run> runs);
    [[nodiscard]] std::vector<int> rows_in_each_layer() const;
    void report_prompt(const Run& run, int first_row, RunResult& result);
    void sample_in_ranges();
    void queue_scores(int first_sample, int count, int alternatives) const;
    [[nodiscard]] models::Batch batch_of(ops::Operations& ops, int first_row, int count) const;
    [[nodiscard]] Draft draft_of(int run) const;
    void check_sample(int sample) const;

    models::Model& model_;
    ops::Backend& backend_;
    const models::Capacity& capacity_;
    const models::StepBuffers& step_;
    models::Drafter* drafter_;         // null without one
    models::HostInputs* host_inputs_;  // likewise
    std::span<const int> host_layers_;
    std::optional<models::HalfDepth> half_depth_;
    int vocabulary_, layers_, draft_block_;

    // These describe the current step, or the last.
    std::vector<ops::Row> rows_;
    std::vector<models::TokenRun> token_runs_;
    std::vector<int> leads_;         // of the rows, if some may skip layers
    std::vector<int> sampled_rows_;  // the row of each row of logits
    int drafting_ = 0;               // runs
    models::StepSettings settings_{};
    models::StepTokens tokens_{};
    std::array<ops::RowScores, ops::max_decode_rows> scores_{};
    std::vector<float> logits_;  // one row

    int captured_rows_ = 0;
    experts::Hotness hotness_;
    bool timing_ = false;
    int timed_key_ = 0;
    std::map<int, ops::TimedOperations> timed_;  // by key, because a replayed graph does not make its calls again
};

}  // namespace tandem::engine
