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
    uint64_t host_bytes, device_bytes;  // the device's figure includes other programs, and is 0 without a GPU
};

// Samples the server's memory twice a second, on a thread of its own.
class MemoryTrace {
public:
    explicit MemoryTrace(const ServerProcess& server);

    // Takes a precise sample for the gate, and adds it to the trace. It is slow, so call it between requests.
    MemorySample exact_sample();
    [[nodiscard]] std::vector<MemorySample> samples() const;

private:
    MemorySample add_sample(uint64_t host);

    const ServerProcess& server_;
    engine::Stopwatch clock_;
    mutable std::mutex mutex_;
    std::condition_variable_any timer_;
    std::vector<MemorySample> samples_;
    std::jthread sampler_;
};

std::string memory_csv(const std::vector<MemorySample>& samples);

// The allocator's spare pages vary, so host memory may grow by this much.
constexpr uint64_t host_memory_slack = uint64_t{1} << 20;
// Fails if memory grew between the samples after the last two cycles.
void check_flat(const MemorySample& before, const MemorySample& after);

}  // namespace tandem::qualify
