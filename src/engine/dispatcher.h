// Decides which tasks run, and what the engine does next. Only the engine's thread uses it.
#pragma once

#include <deque>

#include "engine/task.h"
#include "kv/prefix_cache.h"

namespace tandem::engine {

class Dispatcher {
public:
    // `on_end` must tell the task's listener.
    Dispatcher(Runtime& runtime, const ServingOptions& options, std::function<void(Task&)> on_end);

    void add(std::shared_ptr<Task> task);
    // One chunk or step. With `may_rebuild` and nothing else to do, it works on stale entries of the cache. False if it
    // did nothing.
    bool advance(bool may_rebuild);
    // With an error, it no longer uses the device.
    void end_all(const std::string& error);

    [[nodiscard]] int running() const;
    // Without what the queue counts.
    [[nodiscard]] Statistics totals() const;

private:
    using Tasks = std::vector<std::shared_ptr<Task>>;

    bool end_finished();
    void end(Task& task);
    void admit();
    void find_leader(Task& task);
    void begin_rebuild();
    // Pauses the latest tasks until so many pages are free.
    void make_room(const std::function<int()>& pages);
    void pause_latest();

    [[nodiscard]] std::shared_ptr<Task> next_to_prefill();
    void start(Task& task);
    void prefill(Task& task, bool others_decode);
    void score_prompt(Task& task, int chunk_begin);
    void decode();
    void snapshot(Task& task, kv::Mark mark);
    void snapshot_at_interval(Task& task);
    [[nodiscard]] Tasks decoding() const;

    Runtime& runtime_;
    models::Model& model_;
    Log log_;
    int interval_;
    std::function<void(Task&)> on_end_;
    std::unique_ptr<kv::PrefixCache> cache_;
    std::deque<std::shared_ptr<Task>> waiting_;
    Tasks running_;              // the earliest first
    double owed_to_decode_ = 0;  // seconds, for the last chunk
    bool shortest_next_ = false;
    Statistics totals_;
};

}  // namespace tandem::engine
