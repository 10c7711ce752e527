#include "ops/core/gpu/family.h"
#include <optional>
#include "ops/core/checks.h"
#include "ops/core/gpu/library_gemm.h"

namespace tandem::ops::gpu {

namespace {

// Keeps the vendor's GEMM library, which is loaded only if approximate products will use it.
class Multiplier final : public FamilyState {
public:
    explicit Multiplier(const Queue& queue) : queue_(queue), target_(queue.device.info().architecture) {}

    void prepare(const Limits& limits) override {
        if (needs_library(target_, limits) && !library_) library_.emplace(queue_.device);
    }

    void multiply(const Multiply& op) const {
        for (const Product& product : op.products) {
            const gguf::TensorType type = product.matrix.type;
            check_input("multiply", op.input, product.matrix,
                        op.approximate ? approximate_forms(target_, type) : form_for(type, Use::Product));
        }
        if (op.approximate && library_) return run_approximately(queue_, *library_, op);
        run(queue_, op);
    }

private:
    const Queue& queue_;
    Target target_;
    std::optional<LibraryGemm> library_;
};

}  // namespace

void add_core_kernels(KernelTable& table, const Queue& queue) {
    const auto launch = [&queue](const auto& op) { run(queue, op); };
    table.add<Embed, LookUp>(launch);
    table.add_checked<AddNorm, Quantise, Route, Activate, Sample, Score>(launch);
    table.add_checked<Multiply>(
        [&multiplier = table.add_state<Multiplier>(queue)](const Multiply& op) { multiplier.multiply(op); });
    table.add_checked<RunExperts>([&queue](const RunExperts& op) {
        for (const Matrix& matrix : {op.gate, op.up})
            check_input("run_experts", op.input, matrix, form_for(matrix.type, Use::Experts));
        run(queue, op);
    });
}

}  // namespace tandem::ops::gpu
