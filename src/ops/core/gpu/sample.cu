// Samples a token for each row as sampling.h defines it. It has no float sums.
//
// The two passes that every row needs, for the largest logit and for the Gumbel maximum, give a block to each slice of
// a row. The penalties' counts and the level of top-k and top-p take one block a row, which returns at once if they are
// not used.
#include "ops/core/gpu/radix_select.cuh"

namespace tandem::ops::gpu {
namespace {

constexpr int sample_threads = 1024;
using Mass = unsigned long long;
static_assert(SampleBuffers::slices == warp_size);

struct SampleLaunch : SampleBuffers {
    Sample op;
};

// The row of blockIdx.x.
class SampledRow {
public:
    TANDEM_DEVICE explicit SampledRow(const SampleLaunch& p)
        : rule(p.op.sampling[blockIdx.x]),
          occurrences(p.occurrences + size_t(blockIdx.x) * p.op.vocabulary),
          logits_(p.op.logits.data + size_t(blockIdx.x) * p.op.logits.stride),
          added_(p.op.added.data != nullptr ? p.op.added.row(int(blockIdx.x)) : nullptr) {}

    TANDEM_DEVICE float logit(int token) const {
        const float value = rule.steered(added_ != nullptr ? logits_[token] + added_[token] : logits_[token], token);
        return rule.penalises() ? finite_logit(rule.penalised(value, occurrences[token])) : value;
    }

    const RowSampling rule;
    int32_t* const occurrences;

private:
    const float *logits_, *added_;
};

// score_of gives 0 for a token that the filters removed.
template <class ScoreOf>
TANDEM_DEVICE void keep_best_of_slice(uint64_t* bests, int vocabulary, ScoreOf score_of) {
    Ranked best = 0;
#pragma unroll 4
    for (int token = int(blockIdx.y * sample_threads + threadIdx.x); token < vocabulary;
         token += SampleBuffers::slices * sample_threads)
        best = max(best, score_of(token));
    best = max_of_block(best);
    if (threadIdx.x == 0) bests[blockIdx.x * SampleBuffers::slices + blockIdx.y] = best;
}

TANDEM_DEVICE Ranked best_of_slices(const uint64_t* bests) {
    return max_of_lanes(Ranked(bests[blockIdx.x * SampleBuffers::slices + lane_index()]));
}

__global__ void __launch_bounds__(sample_threads) count_occurrences(const SampleLaunch p) {
    begin_kernel();
    const SampledRow sampled(p);
    if (!sampled.rule.penalises()) return;
    const Row row = p.op.rows.at[blockIdx.x];
    for (int token = int(threadIdx.x); token < p.op.vocabulary; token += sample_threads) sampled.occurrences[token] = 0;
    __syncthreads();
    for (int position = max(sampled.rule.penalty_begin, 0) + int(threadIdx.x); position <= row.position;
         position += sample_threads)
        if (const auto token = uint32_t(token_at(row, position)); token < uint32_t(p.op.vocabulary))
            atomicAdd(&sampled.occurrences[token], 1);
}

__global__ void __launch_bounds__(sample_threads) find_largest(const SampleLaunch p) {
    begin_kernel();
    const SampledRow row(p);
    keep_best_of_slice(p.largest, p.op.vocabulary, [&](int token) { return ranked(row.logit(token), token); });
}

__global__ void __launch_bounds__(sample_threads) find_lowest_kept(const SampleLaunch p) {
    begin_kernel();
    const SampledRow row(p);
    const RowSampling& rule = row.rule;
    const int vocabulary = p.op.vocabulary;
    if (!(rule.settings.temperature > 0)) return;
    const auto key = [&](int token) { return ordered_key(row.logit(token)); };
    uint32_t lowest = 0;
    if (rule.settings.top_k > 0 && rule.settings.top_k < vocabulary)
        lowest = find_level(vocabulary, uint32_t(rule.settings.top_k), key, [](int) { return 1U; }).key;
    if (rule.settings.top_p < 1) {
        const float largest = row.logit(index_of(best_of_slices(p.largest)));
        const auto mass = [&](int token) {
            return key(token) >= lowest ? Mass(rule.mass(row.logit(token), largest)) : 0;
        };
        Mass own = 0;
        for (int token = int(threadIdx.x); token < vocabulary; token += sample_threads) own += mass(token);
        lowest = find_level(vocabulary, Mass(rule.required_mass(sum_of_block(own))), key, mass).key;
    }
    if (threadIdx.x == 0) p.lowest[blockIdx.x] = lowest;
}

__global__ void __launch_bounds__(sample_threads) find_gumbel_max(const SampleLaunch p) {
    begin_kernel();
    const SampledRow row(p);
    const RowSampling& rule = row.rule;
    if (!(rule.settings.temperature > 0)) return;
    const int position = p.op.rows.at[blockIdx.x].position;
    const uint32_t lowest = p.lowest[blockIdx.x];
    const float largest = row.logit(index_of(best_of_slices(p.largest)));
    keep_best_of_slice(p.winners, p.op.vocabulary, [&](int token) {
        const float value = row.logit(token);
        const bool kept =
            ordered_key(value) >= lowest && rule.relative_probability(value, largest) >= rule.settings.min_p;
        return kept ? ranked(rule.gumbel_score(value, largest, position, token), token) : Ranked{0};
    });
}

__global__ void store_token(const SampleLaunch p) {
    begin_kernel();
    const Ranked largest = best_of_slices(p.largest);
    const Ranked winner = p.op.sampling[blockIdx.x].settings.temperature > 0 ? best_of_slices(p.winners) : 0;
    if (threadIdx.x == 0) p.op.tokens[blockIdx.x] = index_of(winner != 0 ? winner : largest);
}

}  // namespace

void run(const Queue& queue, const Sample& op) {
    Arena arena(queue.scratch);
    const SampleLaunch launch{{arena, op.rows.count, op.vocabulary}, op};
    queue.check_fits("sample", arena);
    const LaunchShape by_rows{{op.rows.count}, sample_threads};
    const LaunchShape by_slices{{op.rows.count, SampleBuffers::slices}, sample_threads};
    queue.stream.launch(count_occurrences, by_rows, launch);
    queue.stream.launch(find_largest, by_slices, launch);
    queue.stream.launch(find_lowest_kept, by_rows, launch);
    queue.stream.launch(find_gumbel_max, by_slices, launch);
    queue.stream.launch(store_token, {{op.rows.count}, warp_size}, launch);
}

}  // namespace tandem::ops::gpu
