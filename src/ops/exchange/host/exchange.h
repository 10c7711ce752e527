// The operations of ops/exchange/operations.h, where the host's own threads do them.
#pragma once

#include <atomic>

#include "base/error.h"
#include "ops/exchange/operations.h"
#include "ops/kernel_table.h"

namespace tandem::ops {

struct AbandonedWait : RunError {
    AbandonedWait() : RunError("it stopped answering") {}
};

inline bool is_raised(uint32_t& flag) { return std::atomic_ref(flag).load(std::memory_order_acquire) != 0; }
inline void raise_flag(uint32_t& flag) { std::atomic_ref(flag).store(1, std::memory_order_release); }

void await_on_host(const Await& op);
void raise_on_host(const Raise& op);
// Gives the number of routes sent.
int divide_routes(const RouteDivision& division);

void add_exchange_host_kernels(KernelTable& table);

}  // namespace tandem::ops
