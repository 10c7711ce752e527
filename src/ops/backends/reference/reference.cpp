#include "ops/backends/reference/reference.h"

#include <unistd.h>

#include "formats/quant/dequantise.h"
#include "ops/backends/host/host_backend.h"
#include "ops/backends/reference/definitions.h"
#include "ops/core/host/sampler.h"
#include "ops/core/reference/vectors.h"
#include "ops/deepseek/host/append_kv.h"

namespace tandem::ops::reference {
namespace {

class ReferenceBackend final : public HostBackend {
public:
    explicit ReferenceBackend(const Options& options) : options_(options) {}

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
    [[nodiscard]] int key_bytes() const override { return head_width * sizeof(float); }
    [[nodiscard]] int index_key_bytes() const override { return index_width * sizeof(float); }

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        return SamplerScratch::bytes(limits.vocabulary);
    }
    void prepare(const Limits& limits) override { sampler_ = SamplerScratch(limits.vocabulary); }

    void embed(const Embed& op) override { reference::embed(op); }
    void mix_streams(const MixStreams& op) override { reference::mix_streams(op); }
    void multiply(const Multiply& op) override { reference::multiply(op); }
    void quantise(const Quantise& op) override { reference::quantise(op); }
    void store_keys(const StoreKeys& op) override { reference::store_keys(op, options_); }
    void select_keys(const SelectKeys& op) override { reference::select_keys(op, options_); }
    void attend(const Attend& op) override { reference::attend(op); }
    void remember(const AppendKv& op) override { append_kv_on_host(op); }
    void route(const Route& op) override { reference::route(op); }
    void activate(const Activate& op) override { reference::activate(op); }
    void run_experts(const RunExperts& op) override { reference::run_experts(op); }
    void sample(const Sample& op) override { sample_on_host(op, sampler_); }

private:
    Options options_;
    SamplerScratch sampler_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Options& options) { return std::make_unique<ReferenceBackend>(options); }

}  // namespace tandem::ops::reference
