#include "ops/backends/reference/reference.h"

#include <unistd.h>

#include "formats/quant/dequantise.h"
#include "ops/backends/host/host_backend.h"
#include "ops/core/reference/family.h"
#include "ops/core/reference/vectors.h"
#include "ops/deepseek/reference/family.h"
#include "ops/exchange/host/exchange.h"
#include "ops/gqa/reference/family.h"

namespace tandem::ops::reference {
namespace {

class ReferenceBackend final : public HostBackend {
public:
    explicit ReferenceBackend(const Options& options) {
        add_core_kernels(kernels_);
        add_exchange_host_kernels(kernels_);
        deepseek::reference::add_kernels(kernels_, options);
        gqa::reference::add_kernels(kernels_, options);
    }

    [[nodiscard]] DeviceInfo info() const override {
        const auto bytes = [](int pages) { return uint64_t(sysconf(pages)) * uint64_t(sysconf(_SC_PAGESIZE)); };
        // The kernel's count of free pages leaves out the file cache, which it would give up, so all count as free.
        return {"reference", "plain float32 on the CPU", bytes(_SC_PHYS_PAGES), bytes(_SC_PHYS_PAGES)};
    }

    double measure_read_rate() override {
        constexpr int pieces = 128;
        constexpr size_t piece_floats = size_t{1} << 18;
        const Vector data(pieces * piece_floats, 1.0F);
        Vector sums(pieces);
        const auto start = std::chrono::steady_clock::now();
        for_each_in_parallel(pieces, [&](int i) {
            const View piece = part(data.data(), i, piece_floats);
            sums[i] = dot(piece, piece);
        });
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        return double(data.size() * sizeof(float)) / elapsed.count();
    }

    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, Use /*use*/) const override {
        quant::input_block(tensor.type);  // refuses a type that cannot hold weights
        return tensor.mapped != nullptr ? 0 : tensor.bytes;
    }

    void load(std::span<const WeightLoad> weights, const Progress& progress) override {
        uint64_t total = 0;
        for (const WeightLoad& weight : weights) total += stored_bytes(*weight.tensor, weight.use);
        uint64_t done = 0;
        for (const WeightLoad& weight : weights) {
            const size_t bytes = stored_bytes(*weight.tensor, weight.use);
            if (bytes == 0) continue;
            weight.tensor->read(0, {weight.to, bytes});
            done += bytes;
            if (progress) progress(done, total);
        }
    }

    [[nodiscard]] unsigned forms_for(gguf::TensorType /*type*/, Use /*use*/) const override { return floats; }
    [[nodiscard]] bool float_state() const override { return true; }

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override { return kernels_.scratch_bytes(limits); }
    void prepare(const Limits& limits) override { kernels_.prepare(limits); }
    void run_any(const AnyOperation& op) override { kernels_.run(op); }

private:
    KernelTable kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Options& options) { return std::make_unique<ReferenceBackend>(options); }

}  // namespace tandem::ops::reference
