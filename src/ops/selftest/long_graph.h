// Finds drivers whose graphs are faulty. Some ROCm versions are reported to read stale memory, but only in graphs of
// hundreds of nodes, which no other case has.
#pragma once

#include "ops/selftest/conformance.h"

namespace tandem::selftest {

// A decode step of V4 Flash launches about this many kernels.
constexpr int long_graph_kernels = 1024;

// Requires that the graph's replays give the bytes of the same kernels launched one by one. It drops every graph.
void test_long_graph(Conformance& test);

}  // namespace tandem::selftest
