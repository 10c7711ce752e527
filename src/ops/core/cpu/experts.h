// Runs the routed experts on the CPU, with their weights in the file's layout.
#pragma once

#include "ops/core/cpu/products.h"

namespace tandem::ops::cpu {

// Routes are sorted by expert, so an expert's weights meet all of its rows together. Experts go in waves of a bounded
// number of routes, which bounds the scratch: gate and up for the whole wave, then the activation, then down.
class Experts {
public:
    explicit Experts(Workers& workers) : workers_(workers), batch_(workers) {}

    static size_t scratch_bytes(const Limits& limits);
    void prepare(const Limits& limits);

    void run(const RunExperts& op);

private:
    struct Layout;

    void run_wave(const RunExperts& op, const Layout& layout, Range wave);

    Workers& workers_;
    ProductBatch batch_;
    Scratch scratch_;
};

// Applies SwiGLU and quantises the result for the down projection. The shared expert uses it too.
void activate(Workers& workers, const Activate& op);

}  // namespace tandem::ops::cpu
