#include "engine/options.h"

#include <limits>

#include "base/error.h"
#include "base/format.h"

namespace tandem::engine {
namespace {

// Written so that a NaN is refused too.
template <class T>
void check_range(const char* name, T value, T low, T high) {
    if (!(value >= low && value <= high)) refuse("{} must be from {} to {}, not {}", name, low, high, value);
}

}  // namespace

std::string_view name_of(PrefillMode mode) {
    return mode == PrefillMode::Exact ? "exact" : mode == PrefillMode::Sparse ? "sparse" : "dense";
}

PrefillMode parse_prefill_mode(std::string_view name) {
    for (const PrefillMode mode : {PrefillMode::Exact, PrefillMode::Sparse, PrefillMode::Dense})
        if (name == name_of(mode)) return mode;
    refuse("there is no prefill mode '{}'; choose exact, sparse or dense", printable(name));
}

void check(const Options& options) {
    if (options.threads) check_range("--threads", *options.threads, 1, 1024);
    if (options.chunk) check_range("--chunk", *options.chunk, 1, max_chunk);
    if (options.max_context && *options.max_context < 1)
        refuse("--max-ctx must be at least 1, not {}", *options.max_context);
    check_range("the number of sequences", options.sequences, 1, 64);
    if (!options.cache_rounding && !options.reference) refuse("--no-cache-rounding needs --reference");
    if (options.reference && options.device != "auto" && options.device != "cpu")
        refuse("--reference runs on the CPU, not on --device {}", printable(options.device));
}

void check(const Sampling& sampling) {
    check_range("--temperature", sampling.temperature, 0.0F, 100.0F);
    check_range("--top-k", sampling.top_k, 0, std::numeric_limits<int>::max());
    check_range("--top-p", sampling.top_p, 0.0F, 1.0F);
    check_range("--min-p", sampling.min_p, 0.0F, 1.0F);
    check_range("--repeat-penalty", sampling.repeat_penalty, 0.01F, 100.0F);
    check_range("--presence-penalty", sampling.presence_penalty, -100.0F, 100.0F);
    check_range("--frequency-penalty", sampling.frequency_penalty, -100.0F, 100.0F);
}

}  // namespace tandem::engine
