// A thread that does one job at a time for another, and sleeps in between.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

namespace tandem::placement {

class Errand {
public:
    Errand();
    // A job that has not ended after a second is left behind, so it must own all that it uses.
    ~Errand();
    Errand(const Errand&) = delete;
    Errand& operator=(const Errand&) = delete;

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

}  // namespace tandem::placement
