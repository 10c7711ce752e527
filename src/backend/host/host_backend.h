// What back ends share whose memory is the host's, and whose operations are done when their calls return.
#pragma once

#include <chrono>

#include "backend/backend.h"

namespace tandem::backend {

class HostBackend : public Backend {
public:
    Memory allocate(size_t bytes) override;
    void upload(void* to, const void* from, size_t bytes) override;
    void download(void* to, const void* from, size_t bytes) override;
    void wait() override {}

    [[nodiscard]] bool records() const override { return false; }
    void replay(int /*key*/, const std::function<void()>& operations) override { operations(); }

    void mark(int index) override;
    std::vector<double> marks(int count) override;

private:
    using Clock = std::chrono::steady_clock;
    std::vector<Clock::time_point> marks_ = std::vector<Clock::time_point>(max_marks);
};

}  // namespace tandem::backend
