// The CPU's back end, with hooks by which a test plants a fault in it.
#pragma once

#include "engine/harness.h"
#include "engine/internals.h"
#include "ops/backends/devices/devices.h"
#include "ops/backends/host/host_backend.h"

namespace tandem::test {

class AlteredCpu final : public ops::HostBackend {
public:
    std::function<void(const ops::AnyOperation&)> after_operation = [](const ops::AnyOperation&) {};
    std::function<void()> before_info = [] {};
    bool poses_as_gpu = false;
    unsigned extra_expert_forms = 0;

    void run_any(const ops::AnyOperation& op) override {
        cpu_->run_any(op);
        after_operation(op);
    }
    [[nodiscard]] ops::DeviceInfo info() const override {
        before_info();
        return cpu_->info();
    }
    [[nodiscard]] bool is_host() const override { return !poses_as_gpu; }
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, ops::Use use) const override {
        return cpu_->forms_for(type, use) | (use == ops::Use::Experts ? extra_expert_forms : 0);
    }

    double measure_read_rate() override { return cpu_->measure_read_rate(); }
    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, ops::Use use) const override {
        return cpu_->stored_bytes(tensor, use);
    }
    void load(std::span<const ops::WeightLoad> weights, const ops::Progress& progress) override {
        cpu_->load(weights, progress);
    }
    [[nodiscard]] size_t scratch_bytes(const ops::Limits& limits) const override { return cpu_->scratch_bytes(limits); }
    void prepare(const ops::Limits& limits) override { cpu_->prepare(limits); }

private:
    std::unique_ptr<ops::Backend> cpu_ = ops::open_device("cpu", 1);
};

inline engine::Engine load_engine_on(std::shared_ptr<AlteredCpu> device, const models::SyntheticOptions& model,
                                     engine::Options options) {
    options.device = "cpu";
    const auto runtime = std::make_shared<engine::Runtime>(engine::ModelFile(models::make_synthetic(model)), options);
    runtime->main = ops::DeviceHandle(std::move(device));
    engine::Engine engine(runtime);
    engine.load();
    return engine;
}

}  // namespace tandem::test
