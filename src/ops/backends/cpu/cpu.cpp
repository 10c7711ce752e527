#include "ops/backends/cpu/cpu.h"

#include "device/cpu/allowance.h"
#include "ops/backends/cpu/read_rate.h"
#include "ops/backends/host/host_backend.h"
#include "ops/core/checks.h"
#include "ops/core/cpu/family.h"
#include "ops/core/cpu/products.h"
#include "ops/core/cpu/weights.h"
#include "ops/deepseek/cpu/family.h"
#include "ops/exchange/host/exchange.h"
#include "ops/gqa/cpu/family.h"

namespace tandem::ops::cpu {
namespace {

DeviceInfo describe(const std::string& name) {
    const Allowance allowance = read_allowance();
    return {"cpu", name, allowance.total_bytes, allowance.free_bytes};
}

ThreadPlan plan_pool(const Options& options, const Topology& topology) {
    const std::optional<double> limit = read_allowance().processors;
    ThreadPlan plan = plan_threads_by_kind(topology, limit, options.threads);
    const auto [index, count] = options.share;
    const auto threads = int(plan.places.size());
    if (threads < count) return {{{}}, true};
    plan.places =
        std::vector(plan.places.begin() + index * threads / count, plan.places.begin() + (index + 1) * threads / count);
    return plan;
}

class CpuBackend final : public HostBackend {
public:
    CpuBackend(const Options& options, const Topology& topology)
        : name_(topology.name),
          workers_(plan_pool(options, topology), choose_instruction_set(options.instruction_set),
                   options.read_pattern) {
        add_core_kernels(kernels_, workers_);
        add_exchange_host_kernels(kernels_);
        deepseek::cpu::add_kernels(kernels_, workers_);
        gqa::cpu::add_kernels(kernels_, workers_);
    }

    [[nodiscard]] DeviceInfo info() const override { return describe(name_); }
    double measure_read_rate() override { return cpu::measure_read_rate(workers_); }

    Memory allocate(size_t bytes) override {
        return bytes >= huge_page_bytes ? allocate_pages(bytes) : HostBackend::allocate(bytes);
    }

    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, Use use) const override {
        return cpu::stored_bytes(tensor, use);
    }
    void load(std::span<const WeightLoad> weights, const Progress& progress) override {
        load_weights(workers_.pool(), weights, progress);
    }
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, Use /*use*/) const override { return form_for(type); }

    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const override {
        check(limits);
        return workers_.size() * sizeof(Workspace) + kernels_.scratch_bytes(limits);
    }
    void prepare(const Limits& limits) override {
        check(limits);
        kernels_.prepare(limits);
    }
    void run_any(const AnyOperation& op) override { kernels_.run(op); }

private:
    std::string name_;
    Workers workers_;
    KernelTable kernels_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Options& options) {
    return std::make_unique<CpuBackend>(options, find_topology());
}

DeviceInfo describe() { return describe(find_topology().name); }

}  // namespace tandem::ops::cpu
