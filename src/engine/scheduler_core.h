// Holds the requests, carries out what policy.h decides, and ends them. It is the engine's only driver: `Scheduler`
// wraps it for many threads, and `Session` runs it for one request. Only the engine's thread uses it.
#pragma once

#include <deque>

#include "engine/policy.h"
#include "engine/scheduled_request.h"

namespace tandem::engine {

// Describes whatever was thrown. The text is never empty, since an empty error means success.
std::string message_of(const std::exception_ptr& failure);

class SchedulerCore {
public:
    // The cache must outlive it. `on_end` must tell the request's listener, and must not throw.
    SchedulerCore(Runtime& runtime, kv::PrefixCache& cache, const ServingOptions& options,
                  std::function<void(ScheduledRequest&)> on_end);

    void add(std::shared_ptr<ScheduledRequest> request);
    // Runs one step, and returns false if there was nothing to do. When idle, `may_rebuild` lets it recompute stale
    // entries of the disk cache.
    bool advance(bool may_rebuild);
    // Cancels every request. A non-empty `error` fails them instead, without touching the device.
    void end_all(const std::string& error);

    [[nodiscard]] int running() const;
    // Leaves out the figures of the queue, which `Scheduler` keeps.
    [[nodiscard]] Statistics totals() const;

private:
    using Requests = std::vector<std::shared_ptr<ScheduledRequest>>;

    bool end_finished();
    void end(ScheduledRequest& request);
    void begin_rebuild();

    [[nodiscard]] Rows decide();
    [[nodiscard]] QueueView view() const;
    [[nodiscard]] int prompt_rows_of(const ScheduledRequest& request) const;
    void admit(size_t index);
    void find_leader(ScheduledRequest& request);
    void preempt_latest();
    bool start_ready();
    void start(ScheduledRequest& request);
    void delay_ready_prompts(int decode_rows);
    void step(const Rows& rows);

    Runtime& runtime_;
    models::Model& model_;
    kv::PrefixCache& cache_;
    Log log_;
    int interval_;
    StepBudget budget_;
    std::function<void(ScheduledRequest&)> on_end_;
    std::deque<std::shared_ptr<ScheduledRequest>> waiting_;
    Requests running_;                                   // the earliest first
    bool after_prompt_ = false, earliest_next_ = false;  // see QueueView
    Statistics totals_;
};

}  // namespace tandem::engine
