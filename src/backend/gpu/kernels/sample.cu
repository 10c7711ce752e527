// Draws a token for each row as sampling.h defines it, one block a row. It has no float sums.
#include "backend/gpu/kernels/radix_select.cuh"

namespace tandem::backend::gpu {
namespace {

constexpr int sample_threads = 1024;
using Mass = unsigned long long;

struct Draw {
    Sample op;
    int32_t* occurrences;  // [rows][vocabulary]
};

TANDEM_DEVICE void count_occurrences(const Row& row, int begin, int vocabulary, int32_t* occurrences) {
    for (int token = int(threadIdx.x); token < vocabulary; token += sample_threads) occurrences[token] = 0;
    __syncthreads();
    for (int position = max(begin, 0) + int(threadIdx.x); position <= row.position; position += sample_threads)
        if (const auto token = uint32_t(token_at(row, position)); token < uint32_t(vocabulary))
            atomicAdd(&occurrences[token], 1);
    __syncthreads();
}

// score_of gives 0 for a token that is out of the running.
template <class ScoreOf>
TANDEM_DEVICE Ranked best_of(int vocabulary, ScoreOf score_of) {
    Ranked best = 0;
#pragma unroll 8
    for (int token = int(threadIdx.x); token < vocabulary; token += sample_threads) best = max(best, score_of(token));
    return max_of_block(best);
}

__global__ void __launch_bounds__(sample_threads) sample_rows(const Draw p) {
    begin_kernel();
    const Sample& op = p.op;
    const Row row = op.rows.at[blockIdx.x];
    const Sampling rule = op.sampling[blockIdx.x];
    const float* logits = op.logits.data + size_t(blockIdx.x) * op.logits.stride;
    int32_t* occurrences = p.occurrences + size_t(blockIdx.x) * op.vocabulary;
    const bool penalises = rule.penalises();
    if (penalises) count_occurrences(row, rule.penalty_begin, op.vocabulary, occurrences);
    const auto logit = [&](int token) {
        const float value = finite_logit(op.added != nullptr ? logits[token] + op.added[token] : logits[token]);
        return penalises ? finite_logit(rule.penalised(value, occurrences[token])) : value;
    };
    const auto key = [&](int token) { return ordered_key(logit(token)); };

    int drawn = index_of(best_of(op.vocabulary, [&](int token) { return ranked(logit(token), token); }));
    const float largest = logit(drawn);
    if (rule.temperature > 0) {
        uint32_t lowest = 0;
        if (rule.top_k > 0 && rule.top_k < op.vocabulary)
            lowest = find_level(op.vocabulary, uint32_t(rule.top_k), key, [](int) { return 1U; }).key;
        if (rule.top_p < 1) {
            const auto mass = [&](int token) {
                return key(token) >= lowest ? Mass(rule.mass(logit(token), largest)) : 0;
            };
            Mass own = 0;
            for (int token = int(threadIdx.x); token < op.vocabulary; token += sample_threads) own += mass(token);
            lowest = find_level(op.vocabulary, Mass(rule.required_mass(sum_of_block(own))), key, mass).key;
        }
        const Ranked winner = best_of(op.vocabulary, [&](int token) {
            const float value = logit(token);
            const bool kept = ordered_key(value) >= lowest && rule.relative_probability(value, largest) >= rule.min_p;
            return kept ? ranked(rule.race_score(value, largest, row.position, token), token) : Ranked{0};
        });
        if (winner != 0) drawn = index_of(winner);
    }
    if (threadIdx.x == 0) op.tokens[blockIdx.x] = drawn;
}

}  // namespace

void run(const Queue& queue, const Sample& op) {
    Arena arena(queue.scratch);
    const Draw parameters{op, take_occurrences(arena, op.rows.count, op.vocabulary)};
    queue.check_fits("sample", arena);
    queue.stream.launch(sample_rows, {{op.rows.count}, sample_threads}, parameters);
}

}  // namespace tandem::backend::gpu
