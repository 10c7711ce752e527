// A thread that does one job at a time for another, and sleeps in between.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

namespace tandem::experts {

class WorkerThread {
public:
    WorkerThread();
    // A job that has not ended after a second is left behind, so it must own all that it uses.
    ~WorkerThread();
    WorkerThread(const WorkerThread&) = delete;
    WorkerThread& operator=(const WorkerThread&) = delete;

    // The job before must have ended.
    void start(std::function<void()> job);
    // Whether the job has ended by then. Throws, once, what the job threw.
    bool ends_within(std::chrono::milliseconds time);
    void finish();

private:
    struct Shared;

    std::shared_ptr<Shared> shared_;
    std::thread thread_;
};

}  // namespace tandem::experts
