#include "ops/backends/cpu/read_rate.h"

#include <chrono>

#include "device/cpu/allowance.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu {

double measure_read_rate(Workers& workers) {
    using Clock = std::chrono::steady_clock;
    constexpr size_t piece_bytes = size_t{1} << 20;
    constexpr auto duration = std::chrono::milliseconds(400);

    // Caches grow with the number of cores, and so does the speed at which the buffer is filled.
    const uint64_t wanted = uint64_t(std::clamp(workers.size(), 4, 32)) << 27;
    const int pieces = std::max(int(std::min(wanted, read_allowance().free_bytes / 2) / piece_bytes), 1);
    const Memory buffer = allocate_pages(pieces * piece_bytes);
    // Pages that were never written would all be the system's one page of zeros.
    workers.run(pieces,
                [&](int piece, Workspace&) { memset(buffer.get() + piece * piece_bytes, piece | 1, piece_bytes); });

    std::chrono::duration<double> fastest = std::chrono::duration<double>::max();
    const Clock::time_point deadline = Clock::now() + duration;
    do {
        // Which way of reading is the fastest depends on the processor's own prefetchers.
        for (const int streams : {1, 2, 4, 8}) {
            for (const bool fetch : {false, true}) {
                const Clock::time_point start = Clock::now();
                workers.run(pieces, [&](int piece, Workspace&) {
                    kernels_for(workers.instruction_set())
                        .checksum(buffer.get() + piece * piece_bytes, piece_bytes, streams, fetch);
                });
                fastest = std::min<std::chrono::duration<double>>(fastest, Clock::now() - start);
            }
        }
    } while (Clock::now() < deadline);
    return double(pieces * piece_bytes) / fastest.count();
}

}  // namespace tandem::ops::cpu
