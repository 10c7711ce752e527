// The operations by which owners pass work inside a step, without the host. They meet in host memory that both
// devices can reach (see Device::pin). A flag there is 0 until it is raised, and what was written before it is
// visible after it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/core/operations.h"

namespace tandem::ops {

constexpr int max_dispatched_routes = 512;
constexpr int max_fetched = 32;

TANDEM_PORTABLE int32_t expert_or_none(const int32_t* expert) { return expert != nullptr ? *expert : no_expert; }

// What the main device tells another owner about one layer.
struct DispatchMessage {
    alignas(128) uint32_t posted;
    alignas(16) int32_t sent[max_dispatched_routes];
    int32_t chosen[max_dispatched_routes];
    int32_t predicted[max_dispatched_routes];
    int32_t prefetched;  // as in RouteDivision, or no_expert
    alignas(128) uint32_t answered;
};

// How many experts the main device fetches on demand, by the number of different ones that a layer's routes name and it
// lacks.
struct FetchQuota {
    uint8_t by_lacking[max_dispatched_routes + 1]{};  // at most that number, and `max_fetched`
};

// Main keeps each route whose expert it holds, in order, up to a quota. It also keeps every route to the prefetched
// expert, and to the first few others that it lacks, which it then fetches. The rest are sent to their owners. A route
// of a padding row has no_expert, and is neither.
struct RouteDivision {
    int routes;
    const int32_t* chosen;
    const std::byte* const* places;  // of main's experts; null for one that it does not hold
    int quota;
    int32_t* kept;  // both are `chosen`, with no_expert for the routes of others
    int32_t* sent;  // to `owner`
    FetchQuota fetch_quota{};
    int32_t* fetched = nullptr;       // [max_fetched]: those experts, and then no_expert. Null if none may be fetched
    const uint8_t* owners = nullptr;  // of each expert, if main does not compute it. Null where there is only one
    int owner = 0;
    int fetches_from = 0;  // the owner whose experts count as lacking, and may be fetched
    // What PrefetchExpert chose, or null. That expert does not count as lacking. If a route names it, it comes first in
    // `fetched`, so the fetch quota must be below `max_fetched`.
    const int32_t* prefetched = nullptr;

    TANDEM_PORTABLE bool is_of(int which, int32_t expert) const { return owners == nullptr || owners[expert] == which; }
};

// Divides the routes and posts the message. If any is sent, the payloads go first; if none is, the message is answered
// too.
struct Dispatch {
    static constexpr std::string_view name = "dispatch";

    struct Payload {
        const std::byte* from;
        std::byte* to;
        size_t bytes;  // a multiple of 16, as are the addresses
    };
    static constexpr int max_payloads = Activations::plane_count;

    RouteDivision division;  // has at most `max_dispatched_routes`
    Payload payloads[max_payloads];
    DispatchMessage* message;
    const int32_t* predicted = nullptr;  // [routes]: a guess at the next layer's, which goes into the message
};

// Fetches experts from the host for one use, and makes a table in which run_experts finds them beside main's own.
struct FetchExperts {
    static constexpr std::string_view name = "fetch_experts";

    struct Part {
        // Its `places` and the matrices, in the file's layout, are pinned. `data` is any address in the matrices'
        // pages.
        Matrix source;
        std::byte *raw, *ready;        // room for `slots` matrices each. They end in `ready`, arranged
        const std::byte* const* held;  // [source.count]: main's own
        const std::byte** places;      // gets those, and the fetched ones
    };

    Part parts[3];  // gate, up and down
    int slots;
    const int32_t* experts;  // [slots]; no_expert leaves its slot as it is
    // What PrefetchExpert chose, or null. If it is the first of `experts`, it is taken from the first slot of `raw`.
    const int32_t* prefetched = nullptr;
};

// Chooses the likeliest of the next layer's predicted experts that main lacks, and copies it from the host. A GPU goes
// on with later operations meanwhile: the copy is only sure to be there for the next FetchExperts, or after a wait.
struct PrefetchExpert {
    static constexpr std::string_view name = "prefetch_expert";

    struct Part {
        Matrix source;   // as in FetchExperts
        std::byte* raw;  // gets the matrix, in the file's layout
    };

    Part parts[3];
    int rows, used;  // they make at most `max_dispatched_routes`
    // [rows][used], each row's best first; may hold no_expert. The lowest rank wins, and then the first row.
    const int32_t* predicted;
    const std::byte* const* held;  // main's own experts, as in RouteDivision
    int32_t* expert;               // gets the choice, or no_expert

    // The predicted expert at that place in the order of preference.
    TANDEM_PORTABLE int32_t candidate(int place) const { return predicted[place % rows * used + place / rows]; }
};

// Waits for a flag. It gives up when `broken` is raised, and raises that itself when its patience ends. A back end that
// captures graphs then goes on with whatever is in memory; any other throws AbandonedWait.
struct Await {
    static constexpr std::string_view name = "await";

    uint32_t* flag;
    uint32_t* broken;
    uint64_t patience;  // in nanoseconds
    uint64_t* clock;    // [2]: gets the device's nanoseconds before and after
};

struct Raise {
    static constexpr std::string_view name = "raise";

    uint32_t* flag;
    uint64_t* clock;  // [1]
};

// Either side may be host memory that another owner writes or reads.
struct CopyRows {
    static constexpr std::string_view name = "copy_rows";

    int rows;
    size_t row_bytes;  // a multiple of 16, as are the addresses
    const std::byte* from;
    std::byte* to;
    const int32_t* experts = nullptr;  // [rows]; a row with no_expert is skipped
};

}  // namespace tandem::ops
