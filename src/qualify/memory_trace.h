// A server's memory over time, and the gate on its growth.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/stopwatch.h"
#include "qualify/server_process.h"

namespace tandem::qualify {

struct MemorySample {
    double seconds;
    uint64_t host_bytes, device_bytes;  // the latter is 0 without a GPU, and has other programs' share too
};

// Samples twice a second while it lives.
class MemoryTrace {
public:
    explicit MemoryTrace(const ServerProcess& server);

    // For the gate, between requests. It also joins the trace.
    MemorySample exact_sample();
    [[nodiscard]] std::vector<MemorySample> samples() const;

private:
    MemorySample add_sample(uint64_t host);

    const ServerProcess& server_;
    engine::Stopwatch clock_;
    mutable std::mutex mutex_;
    std::condition_variable_any never_;
    std::vector<MemorySample> samples_;
    std::jthread sampler_;
};

std::string memory_csv(const std::vector<MemorySample>& samples);

// The allocator's spare pages come and go, so the host's memory is equal to within this.
constexpr uint64_t host_memory_slack = uint64_t{1} << 20;
// Takes the samples after the last two cycles.
void check_flat(const MemorySample& before, const MemorySample& after);

}  // namespace tandem::qualify
