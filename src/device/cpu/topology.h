// How many threads to run, and where they and their memory go.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tandem::device::cpu {

// The system's numbers of some logical processors.
using Processors = std::vector<int>;

struct Topology {
    std::string name;
    std::vector<Processors> cores;              // neighbours adjacent, and only what the affinity mask allows
    std::vector<Processors> efficient_cores{};  // the slower kind, which `cores` then leaves out
};

Topology find_topology();

struct ThreadPlan {
    std::vector<Processors> places;  // one for each thread; empty where it is not pinned
    bool crowded = false;            // the threads cannot all run at once
};

// One of several thread pools in a process. It gets that part of the cores, and of the threads.
struct CoreShare {
    int index = 0, count = 1;
};

constexpr int max_threads = 1024;

// With `threads` 0, there is one for each core, but no more than a container's quota of processor time allows.
// The places do not overlap and together cover every core, so that a process with few threads on a large shared host
// is not tied to the cores that its neighbours also chose.
ThreadPlan plan_threads(const std::vector<Processors>& cores, std::optional<double> processor_limit, int threads);
// Fills the fast cores first, and keeps each thread on one kind. Threads steal tasks, so the efficient ones still help.
ThreadPlan plan_threads_by_kind(const Topology& topology, std::optional<double> processor_limit, int threads);

// A place that the system refuses leaves the thread where it may already run.
void pin_this_thread(const Processors& place);

// Spreads untouched pages over the NUMA nodes of the processors that the process may use, so that all their memory
// channels serve every matrix. It is only advice, and a memory policy that the process was started with is kept.
void interleave_over_nodes(void* pages, size_t bytes);

}  // namespace tandem::device::cpu
