#include "experts/worker_thread.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace tandem::experts {

struct WorkerThread::Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::function<void()> job;
    bool busy = false, leaving = false;
    std::exception_ptr error;

    void serve() {
        std::unique_lock lock(mutex);
        for (;;) {
            changed.wait(lock, [this] { return busy || leaving; });
            if (!busy) return;
            std::exception_ptr thrown;
            lock.unlock();
            try {
                std::exchange(job, nullptr)();
            } catch (...) {
                thrown = std::current_exception();
            }
            lock.lock();
            error = std::move(thrown);
            busy = false;
            changed.notify_all();
        }
    }
};

WorkerThread::WorkerThread() : shared_(std::make_shared<Shared>()), thread_([shared = shared_] { shared->serve(); }) {}

WorkerThread::~WorkerThread() {
    std::unique_lock lock(shared_->mutex);
    shared_->leaving = true;
    shared_->changed.notify_all();
    const bool ended = shared_->changed.wait_for(lock, std::chrono::seconds(1), [this] { return !shared_->busy; });
    lock.unlock();
    ended ? thread_.join() : thread_.detach();
}

void WorkerThread::start(std::function<void()> job) {
    {
        const std::lock_guard lock(shared_->mutex);
        shared_->job = std::move(job);
        shared_->busy = true;
    }
    shared_->changed.notify_all();
}

bool WorkerThread::ends_within(std::chrono::milliseconds time) {
    std::unique_lock lock(shared_->mutex);
    if (!shared_->changed.wait_for(lock, time, [this] { return !shared_->busy; })) return false;
    if (shared_->error) std::rethrow_exception(std::exchange(shared_->error, nullptr));
    return true;
}

void WorkerThread::finish() {
    while (!ends_within(std::chrono::seconds(1))) {
    }
}

}  // namespace tandem::experts
