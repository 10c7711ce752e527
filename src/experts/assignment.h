// What the planner decides about a model's experts: which owner starts with each, and how they may move.
#pragma once

#include <chrono>
#include <optional>

#include "experts/hot_sets.h"
#include "ops/backend.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {

namespace remote {
class Connection;
}

constexpr int max_owners = 7;  // beside the main device

// How an owner keeps the weights of its experts.
enum class Holds {
    Cold,     // one copy of those that it owns
    All,      // a copy of every expert, so that it can take any route
    Mapping,  // no copy: a CPU reads every expert where the file is mapped
    Cache,    // the disk tier: a CPU keeps some, and reads the others from the file when they are needed
};

// An owner beside the main device, before anything is loaded.
struct Share {
    std::string name;                              // for messages
    std::shared_ptr<ops::Backend> backend{};       // a local owner's. It is null for a disk tier on main's own threads
    std::shared_ptr<remote::Connection> worker{};  // in place of a back end
    HotSets experts{};
    Holds holds = Holds::Cold;
    uint64_t cache_bytes = 0;
};

struct Assignment {
    HotSets hot;
    std::vector<Share> shares{};  // together they own every other expert
    int transit_slots = 0;        // experts that each of main's two transit areas holds
    bool adaptive = true;
    Hotness prior{};  // all zeros without a hotness table
    // How long a local owner may show no progress, beyond what its work should take.
    std::chrono::milliseconds timeout{5000};
    std::optional<ops::FetchQuota>
        fetch_quota{};  // replaces the quota that follows from the measured rates, and prefetches too

    // Makes a disk tier that takes over so many bytes of experts, when an owner is lost and no other can.
    std::function<Share(uint64_t bytes)> standby{};
    std::function<void(std::string_view)> log = [](std::string_view) {};  // hears of owners that are lost or come back
};

}  // namespace tandem::experts
