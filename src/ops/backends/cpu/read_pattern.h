// How a GEMV reads its weights from memory. The choice changes the speed, and never a result.
#pragma once

namespace tandem::ops::cpu {

enum class ReadPattern {
    // Several streams are prefetched into the first-level cache. An Ice Lake core reads a fifth faster this way.
    SeveralStreams,
    // The hardware prefetcher follows one stream, and software prefetches go only to the second-level cache. A Zen 4
    // core reads twice as fast this way.
    OneStream,
};

inline ReadPattern fastest_read_pattern() {
#ifdef __x86_64__
    if (__builtin_cpu_is("amd")) return ReadPattern::OneStream;
#endif
    return ReadPattern::SeveralStreams;
}

}  // namespace tandem::ops::cpu
