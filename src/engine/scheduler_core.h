// The scheduling policy: admission, pre-emption, chunked prefill and batched decode. Only the engine's thread uses it;
// `Scheduler` wraps it for the other threads.
#pragma once

#include <deque>

#include "engine/scheduled_request.h"
#include "kv/prefix_cache.h"

namespace tandem::engine {

// Describes whatever was thrown. The text is never empty, since an empty error means success.
std::string message_of(const std::exception_ptr& failure);

class SchedulerCore {
public:
    // `on_end` must tell the request's listener, and must not throw.
    SchedulerCore(Runtime& runtime, const ServingOptions& options, std::function<void(ScheduledRequest&)> on_end);

    void add(std::shared_ptr<ScheduledRequest> request);
    // Runs one prefill chunk or decode step, and returns false if there was nothing to do. When idle, `may_rebuild`
    // lets it recompute stale entries of the disk cache.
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
    void admit();
    void find_leader(ScheduledRequest& request);
    void begin_rebuild();
    // Pre-empts the latest requests until that many pages are free.
    void make_room(const std::function<int()>& pages);
    void preempt_latest();

    [[nodiscard]] std::shared_ptr<ScheduledRequest> next_to_prefill();
    void start(ScheduledRequest& request);
    void prefill(ScheduledRequest& request, bool others_decode);
    void score_prompt(ScheduledRequest& request, int chunk_begin);
    void decode();
    void snapshot(ScheduledRequest& request, kv::Mark mark);
    void snapshot_at_interval(ScheduledRequest& request);
    [[nodiscard]] Requests decoding() const;

    Runtime& runtime_;
    models::Model& model_;
    Log log_;
    int interval_;
    std::function<void(ScheduledRequest&)> on_end_;
    std::unique_ptr<kv::PrefixCache> cache_;
    std::deque<std::shared_ptr<ScheduledRequest>> waiting_;
    Requests running_;           // the earliest first
    double owed_to_decode_ = 0;  // seconds of decode that are due before the next prefill chunk
    bool shortest_next_ = false;
    Statistics totals_;
};

}  // namespace tandem::engine
