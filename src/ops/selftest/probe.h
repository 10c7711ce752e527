// Hashes what a device computes for seeded cases, so that a change to its arithmetic shows.
#pragma once

#include "base/sha256.h"
#include "ops/selftest/case.h"

namespace tandem::selftest {

class Probe {
public:
    // No case of a probe is larger.
    static constexpr int max_rows = 260, max_context = 1 << 16;

    // Prepares the back end for the model's sizes. The model's own rows and context play no part.
    Probe(ops::Backend& device, const ops::Limits& model);

    const ops::Limits limits;

    // Adds the results of all the case's rows in one call, as in prefill, and of its first rows as in decode.
    void add(const Case& test);
    [[nodiscard]] Digest finish() { return hash_.finish(); }

private:
    ops::Backend& device_;
    Sha256 hash_;
};

}  // namespace tandem::selftest
