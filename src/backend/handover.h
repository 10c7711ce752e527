// The operations by which two owners pass work inside a step, without the host. They meet in host memory that both
// devices can reach (see Backend::pin). A flag there is 0 until it is raised, and what was written before it is
// visible after it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tandem::backend {

// In place of an expert: the route is another owner's. Its output is neither read nor written.
constexpr int32_t no_expert = -1;

constexpr int max_forked_routes = 64;

// What the main device tells the second owner about one layer.
struct Slip {
    alignas(128) uint32_t posted;
    alignas(16) int32_t sent[max_forked_routes];
    int32_t chosen[max_forked_routes];
    alignas(128) uint32_t answered;
};

// Main keeps each route whose expert it holds, in order, up to a quota. The others are sent.
struct RouteDivision {
    int routes;
    const int32_t* chosen;
    const std::byte* const* places;  // of main's experts; null for one that it does not hold
    int quota;
    int32_t* kept;  // both are `chosen`, with no_expert for the other's routes
    int32_t* sent;
};

// Divides the routes and posts the slip. If any is sent, the parcels go first; if none is, the slip is answered too.
struct Fork {
    struct Parcel {
        const std::byte* from;
        std::byte* to;
        size_t bytes;  // a multiple of 16, as are the addresses
    };
    static constexpr int max_parcels = 6;

    RouteDivision division;  // of at most `max_forked_routes`
    Parcel parcels[max_parcels];
    Slip* slip;
};

// Waits for a flag. It gives up when `broken` is raised, and raises that itself when its patience ends. A back end that
// records then goes on with whatever is in memory; any other throws AbandonedWait.
struct Await {
    uint32_t* flag;
    uint32_t* broken;
    uint64_t patience;  // in nanoseconds
    uint64_t* clock;    // [2]: gets the device's nanoseconds before and after
};

struct Raise {
    uint32_t* flag;
    uint64_t* clock;  // [1]
};

// Either side may be host memory that another owner writes or reads.
struct CopyRows {
    int rows;
    size_t row_bytes;  // a multiple of 16, as are the addresses
    const std::byte* from;
    std::byte* to;
    const int32_t* experts = nullptr;  // [rows]; a row with no_expert is skipped
};

}  // namespace tandem::backend
