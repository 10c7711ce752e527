// A back end that passes every call on to another. Tests derive from it to watch calls, or to make them fail.
#pragma once

#include "ops/backend.h"

namespace tandem::test {

class WrappedDevice : public ops::Backend {
public:
    explicit WrappedDevice(std::shared_ptr<ops::Backend> device) : device_(std::move(device)) {}

    [[nodiscard]] ops::DeviceInfo info() const override { return device_->info(); }
    [[nodiscard]] bool is_host() const override { return device_->is_host(); }
    [[nodiscard]] bool float_state() const override { return device_->float_state(); }
    [[nodiscard]] size_t stored_bytes(const gguf::Tensor& tensor, ops::Use use) const override {
        return device_->stored_bytes(tensor, use);
    }
    [[nodiscard]] unsigned forms_for(gguf::TensorType type, ops::Use use) const override {
        return device_->forms_for(type, use);
    }
    [[nodiscard]] unsigned approximate_forms_for(gguf::TensorType type) const override {
        return device_->approximate_forms_for(type);
    }
    [[nodiscard]] size_t scratch_bytes(const ops::Limits& limits) const override {
        return device_->scratch_bytes(limits);
    }
    [[nodiscard]] bool captures_graphs() const override { return device_->captures_graphs(); }
    void forget_graphs() override { device_->forget_graphs(); }
    void stop_capturing() override { device_->stop_capturing(); }
    [[nodiscard]] ops::Dependency now() const override { return device_->now(); }

    ops::Memory allocate(size_t bytes) override { return to("allocate").allocate(bytes); }
    void upload(void* into, const void* from, size_t bytes) override { to("upload").upload(into, from, bytes); }
    void download(void* into, const void* from, size_t bytes) override { to("download").download(into, from, bytes); }
    void wait() override { to("wait").wait(); }
    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> pages) override { return to("pin").pin(pages); }
    [[nodiscard]] std::shared_ptr<void> pin_to_read(std::span<const std::byte> pages) override {
        return to("pin_to_read").pin_to_read(pages);
    }
    [[nodiscard]] std::unique_ptr<ops::Copier> open_copier() override {
        return std::make_unique<WrappedCopier>(*this, to("open_copier").open_copier());
    }
    void mark(int index) override { to("mark").mark(index); }
    std::vector<double> marks(int count) override { return to("marks").marks(count); }
    double measure_read_rate() override { return to("measure_read_rate").measure_read_rate(); }
    void capture(int key, const std::function<void()>& operations) override { to("capture").capture(key, operations); }
    void replay(int key, const std::function<void()>& operations) override { to("replay").replay(key, operations); }
    void run_any(const ops::AnyOperation& op) override { to(op.name).run_any(op); }
    void load(std::span<const ops::WeightLoad> weights, const ops::Progress& progress) override {
        to("load").load(weights, progress);
    }
    void arrange(const ops::Matrix& experts, std::byte* into) override { to("arrange").arrange(experts, into); }
    void restore(const ops::Matrix& experts, std::byte* into) override { to("restore").restore(experts, into); }
    void prepare(const ops::Limits& limits) override { to("prepare").prepare(limits); }

protected:
    // Runs before each call that does work, on the caller's thread.
    virtual void before(std::string_view /*call*/) {}
    // Runs for both sides of each copy by a copier.
    virtual void before_copying(std::span<const std::byte> /*side*/) {}

private:
    class WrappedCopier final : public ops::Copier {
    public:
        WrappedCopier(WrappedDevice& device, std::unique_ptr<ops::Copier> copier)
            : device_(device), copier_(std::move(copier)) {}

        void copy(void* into, const void* from, size_t bytes) override {
            device_.before("copy");
            device_.before_copying({static_cast<const std::byte*>(into), bytes});
            device_.before_copying({static_cast<const std::byte*>(from), bytes});
            copier_->copy(into, from, bytes);
        }
        void wait() override {
            device_.before("wait for copies");
            copier_->wait();
        }

    private:
        WrappedDevice& device_;
        std::unique_ptr<ops::Copier> copier_;
    };

    ops::Backend& to(std::string_view call) {
        before(call);
        return *device_;
    }

    std::shared_ptr<ops::Backend> device_;
};

}  // namespace tandem::test
