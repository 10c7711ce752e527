#include "qualify/memory_trace.h"

#include "base/error.h"
#include "base/format.h"
#include "qualify/client.h"
#include "qualify/process_memory.h"

namespace tandem::qualify {

MemoryTrace::MemoryTrace(const ServerProcess& server)
    : server_(server), sampler_([this](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
              try {
                  add_sample(counted_anonymous_bytes(server_.process()));
              } catch (const std::exception&) {  // a server's failure is reported by the request that is under way
              }
              std::unique_lock lock(mutex_);
              timer_.wait_for(lock, stop, std::chrono::milliseconds(500), [] { return false; });
          }
      }) {}

MemorySample MemoryTrace::exact_sample() { return add_sample(exact_anonymous_bytes(server_.process())); }

MemorySample MemoryTrace::add_sample(uint64_t host) {
    const double device = get_json(server_.port(), "/status").at("metrics").at("device_memory_bytes");
    const std::lock_guard lock(mutex_);
    return samples_.emplace_back(MemorySample{clock_.seconds(), host, uint64_t(device)});
}

std::vector<MemorySample> MemoryTrace::samples() const {
    const std::lock_guard lock(mutex_);
    return samples_;
}

std::string memory_csv(const std::vector<MemorySample>& samples) {
    std::string csv = "seconds,host_bytes,device_bytes\n";
    for (const auto& [seconds, host, device] : samples) csv += fmt::format("{:.2f},{},{}\n", seconds, host, device);
    return csv;
}

void check_flat(const MemorySample& before, const MemorySample& after) {
    if (after.device_bytes > before.device_bytes)
        fail("the device's memory grew by {} in the last cycle",
             format_bytes(after.device_bytes - before.device_bytes));
    if (after.host_bytes > before.host_bytes + host_memory_slack)
        fail("the server's memory grew by {} in the last cycle", format_bytes(after.host_bytes - before.host_bytes));
}

}  // namespace tandem::qualify
