// Serves many requests on one engine: they share steps, and a prefix cache. Neither changes a bit of an answer.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>

#include "tandem/base/exceptions.h"
#include "tandem/base/export.h"
#include "tandem/engine/engine.h"
#include "tandem/engine/job.h"

namespace tandem::engine {

// Takes one line. Several threads may call it.
using Log = std::function<void(std::string_view)>;

struct CacheOptions {
    std::optional<uint64_t> memory{};  // of the host, in bytes. Absent is a quarter of what is free, up to 8 GiB
    std::optional<std::filesystem::path> folder{};
    uint64_t disk = uint64_t{32} << 30;
    int interval = 8192;  // tokens between the snapshots of a long prompt or answer
};

// As many requests run at once as the engine has sequences, up to `max_step_rows`.
struct ServingOptions {
    int queue = 64;  // requests that may wait
    CacheOptions cache{};
    Log log{};
};

// Refuses a value out of range and a folder that cannot be used, so it is best called before loading.
TANDEM_API void check(const ServingOptions& options);

struct TANDEM_API QueueFull : RunError {
    using RunError::RunError;
};

struct CacheStatistics {
    uint64_t memory_hits = 0, disk_hits = 0, misses = 0;  // requests
    uint64_t memory_entries = 0, memory_bytes = 0, disk_entries = 0, disk_bytes = 0;
};

// Counts are since the start, and advance with every step.
struct Statistics {
    int running = 0, waiting = 0;
    uint64_t finished = 0, cancelled = 0, failed = 0, rejected = 0, paused = 0;  // a pause lends a request's pages
    uint64_t cached_tokens = 0, prefilled_tokens = 0, generated_tokens = 0;
    uint64_t decode_steps = 0, drafts_offered = 0, drafts_accepted = 0;
    double prefill_seconds = 0, decode_seconds = 0;  // for which the engine was busy
    uint64_t device_memory = 0;                      // of a GPU, with other programs' share, a moment ago
    CacheStatistics cache{};
    PlacementReport placement{};
    std::vector<std::vector<int>> hot{};  // [layer]: the main device's experts now. Empty with one owner
};

// Any thread may use one, also after its job has ended.
class TANDEM_API Ticket {
public:
    // Takes effect before the next chunk or step. What was prefilled stays in the cache.
    void cancel() const { *cancelled_ = true; }
    [[nodiscard]] bool cancelled() const { return *cancelled_; }

private:
    std::shared_ptr<std::atomic<bool>> cancelled_ = std::make_shared<std::atomic<bool>>(false);
};

class TANDEM_API Scheduler {
public:
    // The engine must be loaded, and is the scheduler's alone while it lives.
    Scheduler(Engine& engine, const ServingOptions& options);
    // Cancels what is left, and waits until the cache's files are written.
    ~Scheduler();
    Scheduler(const Scheduler&) = delete;
    Scheduler& operator=(const Scheduler&) = delete;

    // These three are for any thread, and never wait for the engine.
    // Refuses a bad job, and throws QueueFull if too many wait or after `drain`. The listener then hears nothing.
    Ticket submit(Job job, std::shared_ptr<Listener> listener);
    [[nodiscard]] Statistics statistics() const;
    // Accepts no more, and makes `run` return once the accepted jobs have ended.
    void drain();

    // These two are for the thread that loaded the engine. If a device fails they end every job with its error, and
    // throw it.
    void run();
    // One chunk of prefill or one step of decode. False if there was nothing to do.
    bool advance();

private:
    class TANDEM_HIDDEN Implementation;
    std::unique_ptr<Implementation> implementation_;
};

}  // namespace tandem::engine
