#include "device/cpu/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace tandem::device::cpu {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

// This is longer than the gaps inside and between steps, and short enough that an idle engine costs nothing.
constexpr auto spin_time = std::chrono::milliseconds(1);

// A busy wait. After a few microseconds it offers the processor to whoever else wants it.
class Spinner {
public:
    explicit Spinner(bool crowded) : pauses_(crowded ? 0 : 256) {}

    [[nodiscard]] bool yields() const { return pauses_ == 0; }

    void spin() {
        if (yields()) {
            std::this_thread::yield();
            return;
        }
        --pauses_;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }

private:
    int pauses_;
};

}  // namespace

ThreadPool::ThreadPool(const ThreadPlan& plan) : slots_(plan.places.size()), crowded_(plan.crowded) {
    threads_.reserve(slots_.size());
    try {
        for (int thread = 1; thread < size(); ++thread) {
            threads_.emplace_back([this, thread, place = plan.places[thread]] {
                pin_this_thread(place);
                serve(thread);
            });
        }
    } catch (const std::system_error& error) {
        stop();
        fail("cannot start {} threads: {}", size(), error.what());
    }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
    {
        const std::lock_guard lock(mutex_);
        open_loop_ = stopped;
        ++wakings_;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::run(int tasks, const void* body, Call call) {
    if (tasks <= 1 || size() == 1) {
        for (int task = 0; task < tasks; ++task) call(body, task, 0);
        return;
    }
    body_ = body;
    call_ = call;
    const auto first_task = [&](int64_t thread) { return int((tasks * thread + size() - 1) / size()); };
    for (int thread = 0; thread < size(); ++thread)
        slots_[thread].tasks.store({first_task(thread), first_task(thread + 1)}, relaxed);
    open_loop_ = ++loops_;
    if (sleepers_ > 0) {
        {
            const std::lock_guard lock(mutex_);
            ++wakings_;
        }
        wake_.notify_all();
    }

    take_tasks(0);

    // A thread says that it is inside and then looks whether the loop is open, and this does the reverse. So either
    // it is waited for, or it finds the loop closed.
    open_loop_ = closed;
    for (const Slot& slot : slots_)
        for (Spinner spinner(crowded_); slot.inside;) spinner.spin();
    if (failed_) {
        failed_ = false;
        std::rethrow_exception(std::exchange(error_, nullptr));
    }
}

void ThreadPool::serve(int thread) {
    std::atomic<bool>& inside = slots_[thread].inside;
    for (uint64_t loop = await_loop(closed); loop != stopped; loop = await_loop(loop)) {
        inside = true;
        if (open_loop_ == loop) take_tasks(thread);
        inside.store(false, std::memory_order_release);
    }
}

uint64_t ThreadPool::await_loop(uint64_t last) {
    using Clock = std::chrono::steady_clock;
    const auto is_new = [last](uint64_t loop) { return loop != closed && loop != last; };
    for (;;) {
        const Clock::time_point deadline = Clock::now() + spin_time;
        for (Spinner spinner(crowded_); !spinner.yields() || Clock::now() < deadline; spinner.spin())
            if (const uint64_t loop = open_loop_; is_new(loop)) return loop;

        // A thread that wakes too late for a short loop spins again, so that it is ready for the next.
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (!is_new(open_loop_)) wake_.wait(lock, [this, before = wakings_] { return wakings_ != before; });
        --sleepers_;
    }
}

void ThreadPool::take_tasks(int thread) {
    std::atomic<Run>& own = slots_[thread].tasks;
    try {
        do {
            for (Run run = own.load(relaxed); run.next < run.end; run = own.load(relaxed)) {
                if (failed_.load(relaxed)) return;
                if (own.compare_exchange_weak(run, {run.next + 1, run.end}, relaxed)) call_(body_, run.next, thread);
            }
        } while (steal_tasks(thread));
    } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
    }
}

// The other thread has already prefetched its next task, so a stealing thread starts far from there.
bool ThreadPool::steal_tasks(int thread) {
    for (int i = 1; i < size(); ++i) {
        std::atomic<Run>& other = slots_[(thread + i) % size()].tasks;
        for (Run run = other.load(relaxed); run.next < run.end;) {
            const int middle = run.next + (run.end - run.next) / 2;
            if (other.compare_exchange_weak(run, {run.next, middle}, relaxed)) {
                slots_[thread].tasks.store({middle, run.end}, relaxed);
                return true;
            }
        }
    }
    return false;
}

}  // namespace tandem::device::cpu
