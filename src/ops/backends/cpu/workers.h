// What every operation runs on: threads, each with its workspace, and the instruction set of their kernels.
#pragma once

#include <algorithm>

#include "device/cpu/pages.h"
#include "device/cpu/thread_pool.h"
#include "ops/backend.h"
#include "ops/backends/cpu/kernels.h"
#include "ops/backends/cpu/read_pattern.h"
#include "ops/backends/cpu/scratch.h"

namespace tandem::ops::cpu {

using namespace device::cpu;

class Workers {
public:
    Workers(const ThreadPlan& plan, InstructionSet instruction_set, ReadPattern read_pattern)
        : pool_(plan),
          instruction_set_(instruction_set),
          read_pattern_(read_pattern),
          workspaces_(allocate_pages(size() * sizeof(Workspace))) {}

    [[nodiscard]] int size() const { return pool_.size(); }
    [[nodiscard]] InstructionSet instruction_set() const { return instruction_set_; }
    [[nodiscard]] ReadPattern read_pattern() const { return read_pattern_; }
    ThreadPool& pool() { return pool_; }

    // Gives a number for ProductJob::serial.
    uint64_t next_serial() { return ++serial_; }

    // Calls body(task, workspace) for each task.
    template <class Body>
    void run(int tasks, const Body& body) {
        auto* workspaces = reinterpret_cast<Workspace*>(workspaces_.get());
        pool_.run(tasks, [&](int task, int thread) { body(task, workspaces[thread]); });
    }

    // Calls body(row, range, workspace) for the pieces of `piece` that make up each row's `width`.
    template <class Body>
    void run_pieces(int rows, int width, int piece, const Body& body) {
        const int pieces = divide_up(width, piece);
        run(rows * pieces, [&](int task, Workspace& workspace) {
            const int begin = task % pieces * piece;
            body(task / pieces, Range{begin, std::min(begin + piece, width)}, workspace);
        });
    }

    // The widest piece, a multiple of `unit`, that leaves no thread without one.
    [[nodiscard]] int piece_for(int rows, int width, int unit) const {
        return round_up(divide_up(std::max(width, 1), divide_up(size(), std::max(rows, 1))), unit);
    }

private:
    ThreadPool pool_;
    InstructionSet instruction_set_;
    ReadPattern read_pattern_;
    Memory workspaces_;
    uint64_t serial_ = 0;
};

}  // namespace tandem::ops::cpu
