// Scores the index keys and selects the best. Rows go in small batches, so scratch does not grow with their number.
#pragma once

#include "ops/backends/cpu/workers.h"
#include "ops/deepseek/cpu/kernels.h"

namespace tandem::ops::deepseek::cpu {

class Indexer {
public:
    explicit Indexer(Workers& workers) : workers_(workers) {}

    [[nodiscard]] size_t scratch_bytes(const ops::Limits& limits) const;
    void prepare(const ops::Limits& limits);

    void run(const SelectKeys& op);

private:
    [[nodiscard]] int batch_rows(int rows) const;

    Workers& workers_;
    Scratch scratch_;
};

}  // namespace tandem::ops::deepseek::cpu
