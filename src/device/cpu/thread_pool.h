// Threads that share the tasks of one loop at a time.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "device/cpu/topology.h"

namespace tandem::device::cpu {

// The caller of `run` is thread 0, and is never pinned. The others spin for a moment after a loop, because the next
// usually follows within microseconds, and then sleep.
class ThreadPool {
public:
    explicit ThreadPool(const ThreadPlan& plan);
    ~ThreadPool();
    ThreadPool(const ThreadPool&) = delete;
    ThreadPool& operator=(const ThreadPool&) = delete;

    [[nodiscard]] int size() const { return int(slots_.size()); }

    // Calls body(task, thread) for each task below `tasks`, and returns when all are done. Each thread walks its own
    // run of adjacent tasks, so that it reads memory in order, and then takes the far half of what another has
    // left. A thread that is not running delays only the task that it has started. The first exception drops the
    // tasks not yet begun, and is thrown here. One thread at a time may call this, and not from a task.
    template <class Body>
    void run(int tasks, const Body& body) {
        run(tasks, &body,
            [](const void* self, int task, int thread) { (*static_cast<const Body*>(self))(task, thread); });
    }

private:
    using Call = void (*)(const void* body, int task, int thread);

    struct alignas(8) Run {
        int next, end;
    };
    static_assert(std::atomic<Run>::is_always_lock_free);

    // A slot is two cache lines, which processors fetch as a pair.
    struct alignas(128) Slot {
        std::atomic<Run> tasks = Run{0, 0};
        std::atomic<bool> inside = false;  // the thread may be reading the loop
    };

    void run(int tasks, const void* body, Call call);
    void serve(int thread);
    uint64_t await_loop(uint64_t last);
    void take_tasks(int thread);
    bool steal_tasks(int thread);
    void stop();

    std::vector<Slot> slots_;
    std::vector<std::thread> threads_;
    bool crowded_;
    uint64_t loops_ = 0;

    static constexpr uint64_t closed = 0, stopped = ~uint64_t{0};
    alignas(128) std::atomic<uint64_t> open_loop_ = closed;  // the number of the loop that threads may join
    const void* body_ = nullptr;
    Call call_ = nullptr;
    std::atomic<bool> failed_ = false;
    std::exception_ptr error_;

    alignas(128) std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable wake_;
    uint64_t wakings_ = 0;
};

}  // namespace tandem::device::cpu
