// Drives a model step by step, below the scheduler, and compares what two ways of computing the same tokens left.
#pragma once

#include "engine/harness.h"
#include "engine/runner.h"

namespace tandem::test {

// A sequence, and the logits of each of its positions.
struct Track {
    std::unique_ptr<kv::Sequence> sequence;
    std::vector<float> logits{};
};

struct Outcome {
    int length = 0;
    std::vector<float> logits;
    std::vector<std::byte> state;
};

// Which experts the main device starts with, and how they may move. The prior also gives the model's shape.
struct Split {
    experts::HotSets hot;
    experts::Holds holds = experts::Holds::Cold;  // of a sole other owner
    int transit_slots = 0;
    bool adaptive = false;
    experts::Hotness prior;
    std::chrono::milliseconds timeout{5000};
    std::optional<ops::FetchQuota> fetch_quota{};
};

// The owners get the cold experts in turn.
models::OtherOwners other_owners(std::vector<experts::Share> shares, const Split& split);
models::OtherOwners second_owner(std::shared_ptr<ops::Backend> backend, const Split& split);

class Rig {
public:
    Rig(const models::SyntheticOptions& options, std::unique_ptr<ops::Backend> backend,
        const models::Capacity& capacity, std::optional<models::OtherOwners> others = {}, bool with_drafter = false);

    [[nodiscard]] engine::Runner& runner() { return runner_; }
    [[nodiscard]] const experts::Owners& owners() const { return *model_.owners(); }

    // Its memory is filled with NaNs, so that what an earlier sequence left cannot stand in for a missing write.
    Track start();
    // Each takes one step, in which tracks[i] gets runs[i] or tokens[i].
    std::vector<engine::RunResult> step(const std::vector<Track*>& tracks, std::vector<engine::Run> runs);
    void decode(const std::vector<Track*>& tracks, const std::vector<std::span<const int32_t>>& tokens,
                bool drafts = false);
    void prefill(const std::vector<Track*>& tracks, const std::vector<std::span<const int32_t>>& tokens);
    void truncate(Track& track, int length) const;
    static Outcome finish(Track track);

    // From an empty sequence.
    Outcome decoded(std::span<const int32_t> tokens, int rows = 1);
    Outcome prefilled(std::span<const int32_t> tokens, int chunk);

    // Says where they first differ, and by how much.
    [[nodiscard]] testing::AssertionResult identical(const Outcome& got, const Outcome& want) const;

private:
    [[nodiscard]] std::string compare_logits(const Outcome& got, const Outcome& want) const;
    [[nodiscard]] std::string compare_state(const Outcome& got, const Outcome& want) const;

    std::shared_ptr<const gguf::Container> container_;
    gguf::Container drafter_;
    std::unique_ptr<models::Architecture> architecture_;
    int vocabulary_;
    std::unique_ptr<ops::Backend> backend_;
    models::Model model_;
    engine::Runner runner_;
    int context_;
};

// Prefill in one batch, decode at 1 to 8 rows in steps of `row_stride`, then prefill of the rest.
Outcome in_every_way(Rig& rig, const Tokens& tokens, int row_stride = 1);

// A quota by which main fetches one in that many of the experts that it lacks, as far as it has slots.
ops::FetchQuota fetching_one_in(int lacking);

// Up to `count` tokens from where the track has got to.
std::span<const int32_t> next_tokens(const Track& track, std::span<const int32_t> tokens, int count);

}  // namespace tandem::test
