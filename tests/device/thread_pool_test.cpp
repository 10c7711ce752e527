#include "device/cpu/thread_pool.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <latch>
#include <stdexcept>

namespace tandem::device::cpu {
namespace {

// Crowded, so that the tests need no more processors than there are.
ThreadPlan unpinned(int threads) { return {std::vector<Processors>(threads), true}; }

TEST(ThreadPool, RunsEachTaskOnce) {
    for (const int threads : {1, 2, 3, 16}) {
        ThreadPool pool(unpinned(threads));
        ASSERT_EQ(pool.size(), threads);
        for (const int tasks : {0, 1, 2, 15, 16, 17, 1000, 100000}) {
            std::vector<std::atomic<int>> runs(tasks);
            pool.run(tasks, [&](int task, int) { ++runs[task]; });
            EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), tasks) << threads << " threads";
        }
    }
}

TEST(ThreadPool, OneThreadRunsTheTasksInOrder) {
    ThreadPool pool(unpinned(1));
    std::vector<int> order;
    pool.run(4, [&](int task, int) { order.push_back(task); });
    EXPECT_EQ(order, (std::vector{0, 1, 2, 3}));
}

TEST(ThreadPool, EveryThreadJoinsUnderItsOwnNumber) {
    constexpr int threads = 5;
    ThreadPool pool(unpinned(threads));
    std::latch all_inside(threads);
    std::vector<std::thread::id> ids(threads);
    pool.run(threads, [&](int, int thread) {
        ids.at(thread) = std::this_thread::get_id();
        all_inside.arrive_and_wait();
    });
    EXPECT_EQ(ids[0], std::this_thread::get_id());
    EXPECT_EQ(std::ranges::count(ids, std::thread::id()), 0);
}

TEST(ThreadPool, OthersFinishTheRunOfAThreadThatIsHeldUp) {
    constexpr int tasks = 300;
    ThreadPool pool(unpinned(3));
    for (const int held : {0, 100, 299}) {
        std::latch others(tasks - 1);
        pool.run(tasks, [&](int task, int) { task == held ? others.wait() : others.count_down(); });
        EXPECT_TRUE(others.try_wait());
    }
}

TEST(ThreadPool, ALoopSeesWhatTheLastOneWrote) {
    constexpr int tasks = 37, loops = 3000;
    ThreadPool pool(unpinned(4));
    std::vector<int> from(tasks), to(tasks);
    for (int loop = 0; loop < loops; ++loop) {
        pool.run(tasks, [&](int task, int) { to[task] = from[tasks - 1 - task] + 1; });
        from.swap(to);
    }
    EXPECT_EQ(from, std::vector(tasks, loops));
}

TEST(ThreadPool, ThrowsATasksExceptionAndGoesOn) {
    for (const int threads : {1, 4}) {
        ThreadPool pool(unpinned(threads));
        for (const int failing : {0, 50, 99}) {
            const auto fail_once = [&](int task, int) {
                if (task == failing) throw std::range_error("a task failed");
            };
            EXPECT_THROW(pool.run(100, fail_once), std::range_error);
            std::atomic<int> runs = 0;
            pool.run(7, [&](int, int) { ++runs; });
            EXPECT_EQ(runs, 7);
        }
    }
}

}  // namespace
}  // namespace tandem::device::cpu
