#include "ops/core/gpu/family.h"
#include <optional>
#include <utility>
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
        check_inputs(op);
        uses_library(op) ? run_approximately(queue_, *library_, op) : run(queue_, op);
    }

    void run_experts(RunExperts op) const {
        for (const Matrix& matrix : {op.gate, op.up})
            check_input("run_experts", op.input, matrix, form_for(matrix.type, Use::Experts));
        if (op.beside != nullptr) check_inputs(*op.beside);
        // The library needs the scratch, so it cannot run between the experts' products.
        if (op.beside != nullptr && uses_library(*op.beside)) multiply(*std::exchange(op.beside, nullptr));
        run(queue_, op);
    }

private:
    [[nodiscard]] bool uses_library(const Multiply& op) const { return op.approximate && library_; }
    void check_inputs(const Multiply& op) const {
        for (const Product& product : op.products) {
            const gguf::TensorType type = product.matrix.type;
            check_input("multiply", op.input, product.matrix,
                        op.approximate ? approximate_forms(target_, type) : form_for(type, Use::Product));
        }
    }

    const Queue& queue_;
    Target target_;
    std::optional<LibraryGemm> library_;
};

}  // namespace

void add_core_kernels(KernelTable& table, const Queue& queue) {
    const auto launch = [&queue](const auto& op) { run(queue, op); };
    table.add<Embed, LookUp>(launch);
    table.add_checked<AddNorm, Quantise, Route, Activate, Sample, Score>(launch);
    const Multiplier& multiplier = table.add_state<Multiplier>(queue);
    table.add_checked<Multiply>([&multiplier](const Multiply& op) { multiplier.multiply(op); });
    table.add_checked<RunExperts>([&multiplier](const RunExperts& op) { multiplier.run_experts(op); });
}

}  // namespace tandem::ops::gpu
