// Serves many requests on one engine, with continuous batching and a prefix cache. Neither changes a bit of the output.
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

// The prefix cache; see docs/caching.md.
struct CacheOptions {
    std::optional<uint64_t> memory{};  // bytes on the host; by default a quarter of what is free, up to 8 GiB
    std::optional<std::filesystem::path> folder{};  // without one, nothing is written to disk
    uint64_t disk = uint64_t{32} << 30;             // bytes
    int interval = 8192;                            // tokens between the snapshots of a long prompt or output
};

// As many requests run at once as the engine has sequences.
struct ServingOptions {
    int queue = 64;  // requests that may wait
    CacheOptions cache{};
    Log log{};
    // The most prompt tokens in a step that running answers share, which bounds their wait for a token.
    std::optional<int> mixed_chunk{};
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
    uint64_t finished = 0, cancelled = 0, failed = 0, rejected = 0, paused = 0;  // `paused` counts pre-emptions
    uint64_t cached_tokens = 0, prefilled_tokens = 0, generated_tokens = 0;
    uint64_t decode_steps = 0, drafts_offered = 0, drafts_accepted = 0;
    double prefill_seconds = 0, decode_seconds = 0;  // in steps with prompt rows, and in those without
    uint64_t device_memory = 0;                      // bytes in use on a GPU a moment ago, by any program
    CacheStatistics cache{};
    PlacementReport placement{};
    std::vector<std::vector<int>> hot{};  // [layer]: the main device's experts now. Empty with one owner
    // [layer][expert]: 0 for the main device, and from 1 the one of `placement.owners` that computes it now.
    std::vector<std::vector<uint8_t>> owner_table{};
};

// A handle on a submitted job. Any thread may use it, even after the job has ended.
class TANDEM_API Ticket {
public:
    // Takes effect before the next step. What was prefilled stays in the cache; with half-depth prefill, up to
    // the last snapshot.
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

    // Any thread may call the next three, which never wait for the engine.

    // Refuses a bad job, and throws QueueFull if too many wait or after `drain`. The listener then hears nothing.
    Ticket submit(Job job, std::shared_ptr<Listener> listener);
    [[nodiscard]] Statistics statistics() const;
    // Accepts no more, and makes `run` return once the accepted jobs have ended.
    void drain();

    // The next two are for the thread that loaded the engine. If a device fails or a file of the model changes, they
    // end every job with that error and throw it.

    // Serves until `drain`.
    void run();
    // Runs one step, and returns false if there was nothing to do.
    bool advance();

private:
    class TANDEM_HIDDEN Implementation;
    std::unique_ptr<Implementation> implementation_;
};

}  // namespace tandem::engine
