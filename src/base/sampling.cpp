#include "tandem/base/sampling.h"

#include <limits>

#include "base/range.h"

namespace tandem {

void check(const Sampling& sampling) {
    check_range("--temperature", sampling.temperature, 0.0F, 100.0F);
    check_range("--top-k", sampling.top_k, 0, std::numeric_limits<int>::max());
    check_range("--top-p", sampling.top_p, 0.0F, 1.0F);
    check_range("--min-p", sampling.min_p, 0.0F, 1.0F);
    check_range("--repeat-penalty", sampling.repeat_penalty, 0.01F, 100.0F);
    check_range("--presence-penalty", sampling.presence_penalty, -100.0F, 100.0F);
    check_range("--frequency-penalty", sampling.frequency_penalty, -100.0F, 100.0F);
}

}  // namespace tandem
