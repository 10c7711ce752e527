// The operations of backend/handover.h, where the host's own threads do them.
#pragma once

#include <atomic>

#include "backend/handover.h"
#include "base/error.h"

namespace tandem::backend {

struct AbandonedWait : RunError {
    AbandonedWait() : RunError("it stopped answering") {}
};

inline bool is_raised(uint32_t& flag) { return std::atomic_ref(flag).load(std::memory_order_acquire) != 0; }
inline void raise_flag(uint32_t& flag) { std::atomic_ref(flag).store(1, std::memory_order_release); }

// Gives the number of routes sent.
int divide_routes(const RouteDivision& division);

void fork_on_host(const Fork& op);
void borrow_on_host(const Borrow& op);
void await_on_host(const Await& op);
void raise_on_host(const Raise& op);
void copy_rows_on_host(const CopyRows& op);

}  // namespace tandem::backend
