// What back ends share whose memory is the host's, and whose operations are done when their calls return.
#pragma once

#include <chrono>

#include "ops/backend.h"

namespace tandem::ops {

class HostBackend : public Backend {
public:
    Memory allocate(size_t bytes) override;
    void upload(void* to, const void* from, size_t bytes) override;
    void download(void* to, const void* from, size_t bytes) override;
    void wait() override {}

    [[nodiscard]] bool is_host() const override { return true; }
    [[nodiscard]] std::shared_ptr<void> pin(std::span<std::byte> /*pages*/) override { return nullptr; }
    [[nodiscard]] std::shared_ptr<void> pin_to_read(std::span<const std::byte> /*pages*/) override { return nullptr; }
    [[nodiscard]] std::unique_ptr<Copier> open_copier() override;
    // Experts keep the file's layout.
    void arrange(const Matrix& experts, std::byte* to) override;
    void restore(const Matrix& experts, std::byte* to) override { arrange(experts, to); }

    [[nodiscard]] bool captures_graphs() const override { return false; }
    void replay(int /*key*/, const std::function<void()>& operations) override { operations(); }
    void capture(int /*key*/, const std::function<void()>& /*operations*/) override {}
    void forget_graphs() override {}
    void stop_capturing() override {}

    void mark(int index) override;
    std::vector<double> marks(int count) override;

private:
    using Clock = std::chrono::steady_clock;
    std::vector<Clock::time_point> marks_ = std::vector<Clock::time_point>(max_marks);
};

}  // namespace tandem::ops
