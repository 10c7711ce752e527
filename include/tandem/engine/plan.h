// The choices that an engine made before loading, and the memory that they need. Nothing more is allocated after
// loading.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tandem/engine/options.h"

namespace tandem::engine {

// An owner of routed experts beside the main device, at the start.
struct OwnerPlan {
    std::string device, device_name;
    // "cold": its own experts. "all": a copy of the hot ones too. "mapped": it reads the file's mapping. "cache": it
    // keeps some, and reads the others from the file as they are needed.
    std::string holds;
    std::vector<std::vector<int>> experts;  // [layer]
    uint64_t expert_bytes = 0;
    uint64_t host_bytes = 0, device_bytes = 0;  // that it takes on this machine
};

// How the routed experts are divided among the owners, at the start.
struct ExpertPlan {
    std::string device, device_name, holds;  // of the first of `owners`
    Placement placement = Placement::Adaptive;
    std::string policy;                 // how the hot experts were chosen, in words
    int experts = 0;                    // the most in any layer
    std::vector<std::vector<int>> hot;  // [layer], on the main device
    double expected_hot_share = 0;      // of routes, by the hotness table or else for uniform routing
    int transit_slots = 0;              // cold experts of a layer that prefill can stream

    uint64_t hot_bytes = 0, transit_bytes = 0;  // on the main device
    uint64_t cold_bytes = 0;                    // wherever they are
    uint64_t host_bytes = 0;                    // of all other owners
    uint64_t peer_bytes = 0;                    // on other GPUs

    std::vector<int> experts_in_layer;  // they differ in some pruned models
    std::vector<OwnerPlan> owners;
};

// The tile sizes that one GPU will use.
struct DeviceTuning {
    std::string device, tiles;
    std::string source;  // a table's path, or "built in"
};

struct Plan {
    std::string device;       // "cpu", "cuda:0" or "reference"
    std::string device_name;  // "NVIDIA H200"
    std::string runtime;      // "CUDA 13.0, driver 13.0"; empty on the CPU
    int context = 0;
    int chunk = 0;
    int batches = 1;  // chunks that pass a layer together, so that its cold experts cross the link once for all
    int sequences = 1;
    int pool = 0;                // tokens that all sequences can hold together; 0 lets each fill its context
    int routes = 0;              // routed experts that a token uses in a layer
    std::string draft = "none";  // "ngram" or "dspark"
    std::optional<int> draft_width;
    PrefillMode prefill = PrefillMode::Exact;
    std::optional<ExpertPlan> experts;    // with several owners
    std::string profile, profile_sha256;  // the hardware profile; empty without one
    bool described = false;               // the devices are only described by the profile, and absent here
    std::vector<DeviceTuning> tunings;    // of each GPU

    // The memory of the main device.
    uint64_t budget_bytes = 0;  // what is free or allowed, without the driver's reserve
    uint64_t reserve_bytes = 0;
    uint64_t weight_bytes = 0;   // without those that are used where the file is mapped, or counted in `experts`
    uint64_t drafter_bytes = 0;  // the size of the drafter's file, already counted in the weights and experts
    uint64_t state_bytes = 0;    // the KV cache
    uint64_t scratch_bytes = 0;
    // For the log: approximations, skipped GPUs and sizes that memory cut short. Loading adds what could not be pinned.
    std::vector<std::string> notes;

    bool graphs = false;  // a GPU replays its decode steps as graphs
    int mixed_chunk = 0;  // the default of ServingOptions::mixed_chunk

    [[nodiscard]] uint64_t total_bytes() const {
        return weight_bytes + state_bytes + scratch_bytes + (experts ? experts->hot_bytes + experts->transit_bytes : 0);
    }
};

}  // namespace tandem::engine
