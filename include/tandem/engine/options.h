// What a user chooses: where and how a model runs, and how its tokens are sampled.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tandem/base/export.h"
#include "tandem/base/prefill_mode.h"
#include "tandem/base/sampling.h"

namespace tandem::device {
struct Profile;
}

namespace tandem::hardware {
using device::Profile;
}

namespace tandem::engine {

constexpr int max_decode_rows = 64;  // tokens in one decode step, over all its requests
constexpr int max_step_rows = 8;     // tokens that a session can decode in one step and then roll back
constexpr int max_sequences = 64;    // sessions that are open at once, or requests that run at once
constexpr int max_chunk = 16384;     // tokens in one prefill chunk

// Lower layers share these, so they are defined in tandem/base.
using tandem::check;
using tandem::name_of;
using tandem::parse_prefill_mode;
using tandem::PrefillMode;
using tandem::Sampling;

// With several owners, the main device holds the hot experts and the others the cold ones; see docs/placement.md.
enum class Placement {
    Adaptive,  // hot experts follow the routes of recent tokens
    Static,    // the first choice is kept
};

TANDEM_API std::string_view name_of(Placement placement);
// Refuses any name but "adaptive" and "static".
TANDEM_API Placement parse_placement(std::string_view name);

// Files use the ROCmFPX type 107 in two ways, and do not say in which.
enum class RocmFp2Reading {
    TwoScales,  // a scale for each 16 weights, and the levels -1 to 2
    Affine,     // a scale and an offset for each 32
};

// Refuses any name but "two-scales" and "affine".
TANDEM_API RocmFp2Reading parse_rocmfp2_reading(std::string_view name);

// Whatever is absent is chosen automatically.
struct Options {
    std::string device = "auto";       // or "cpu", "cuda:N", "hip:N", or a kind or architecture alone
    std::optional<int> threads{};      // on the CPU
    std::optional<int> chunk{};        // tokens in a prefill chunk
    std::optional<int> max_context{};  // tokens in a session
    PrefillMode prefill = PrefillMode::Exact;
    std::optional<uint64_t> device_memory{};  // a cap, in bytes
    int sequences = 1;                        // sessions that may be open at once; 0 is as many as memory suits
    // The size of the KV cache pool, in tokens of all sessions together. If absent, every session can fill its context.
    // 0 chooses a smaller pool for a scheduler, which pre-empts a request when pages run short.
    std::optional<int> pool_tokens{};
    bool reference = false;      // runs the slow float32 CPU code that defines the other back ends
    bool cache_rounding = true;  // false keeps the KV cache in float32, which needs `reference`

    // The other owners, separated by commas: devices and "ucx://HOST:PORT". Or "none". If the model is too large for
    // the main device, "auto" takes the other GPUs that help, and then the CPU.
    std::string expert_device = "auto";
    std::optional<uint64_t> expert_device_memory{};  // a cap for each, in bytes
    std::optional<int> hot_experts{};                // in each layer, on the main device
    Placement placement = Placement::Adaptive;
    std::optional<std::string> hotness{}, decode_hotness{};  // paths of hotness tables
    bool count_routes = false;                               // for Engine::hotness
    std::optional<int> expert_top_k{};  // fewer routes than the model's, which is an approximation; 0 is the model's

    std::string draft = "none";        // "ngram", "mini", "synthetic" or the path of a drafter's GGUF
    std::optional<int> draft_width{};  // rows of a verify step, 2 to 6; absent adapts the draft length

    RocmFp2Reading rocmfp2 = RocmFp2Reading::TwoScales;

    std::optional<std::string> tuning{};  // the path of a table to use instead of `tandem tune`'s, or "none"
    std::shared_ptr<const hardware::Profile> profile{};  // opaque; `apply_profile` sets it
    bool plans_only = false;  // lets the profile's description stand in for devices that are absent

    bool graphs = true;  // false launches a GPU's kernels one by one, for drivers whose graphs are faulty

    std::optional<uint64_t> host_memory{};  // a cap on what holds experts; the others are read from the file as needed
    std::optional<std::string> worker_key{};  // the secret that the workers were given
    std::optional<std::string>
        placement_folder{};  // placement starts from what a scheduler with this cache folder learnt
    std::function<void(std::string_view)>
        log{};  // hears of owners that are lost or come back, on the thread of the step
};

// Applies a hardware profile, given by name or path. Refuses one whose tables do not match their checksums.
TANDEM_API void apply_profile(const std::string& name, Options& options);

// Whether the options demand other owners, rather than leaving that to the planner.
TANDEM_API bool asks_for_two_owners(const Options& options);
// Refuses a value out of range, and options that contradict each other.
TANDEM_API void check(const Options& options);

}  // namespace tandem::engine
