#include "tandem/engine/options.h"

#include <limits>

#include "base/error.h"
#include "base/format.h"
#include "base/range.h"
#include "engine/owner_devices.h"
#include "tandem/engine/drafts.h"

namespace tandem::engine {

std::string_view name_of(Placement placement) { return placement == Placement::Adaptive ? "adaptive" : "static"; }

Placement parse_placement(std::string_view name) {
    for (const Placement placement : {Placement::Adaptive, Placement::Static})
        if (name == name_of(placement)) return placement;
    refuse("there is no placement '{}'; choose adaptive or static", printable(name));
}

RocmFp2Reading parse_rocmfp2_reading(std::string_view name) {
    if (name != "two-scales" && name != "affine")
        refuse("--rocmfp2 takes two-scales or affine, not '{}'", printable(name));
    return name == "affine" ? RocmFp2Reading::Affine : RocmFp2Reading::TwoScales;
}

bool asks_for_two_owners(const Options& options) {
    return options.hot_experts || (options.expert_device != "auto" && options.expert_device != "none");
}

void check(const Options& options) {
    if (options.threads) check_range("--threads", *options.threads, 1, 1024);
    if (options.chunk) check_range("--chunk", *options.chunk, 1, max_chunk);
    if (options.max_context && *options.max_context < 1)
        refuse("--max-ctx must be at least 1, not {}", *options.max_context);
    check_range("the number of sequences", options.sequences, 0, max_sequences);
    if (options.pool_tokens) check_range("--kv-pool", *options.pool_tokens, 0, std::numeric_limits<int>::max() / 2);
    if (!options.cache_rounding && !options.reference) refuse("--no-cache-rounding needs --reference");
    if (options.draft_width) check_range("--draft-width", *options.draft_width, 2, max_draft_width);
    if (options.hot_experts && options.expert_device == "none") refuse("--hot-experts needs a second owner");
    if (options.host_memory && (options.expert_device == "none" || options.reference))
        refuse("--host-memory needs the disk tier, which {} rules out",
               options.reference ? "--reference" : "--expert-device none");
    (void)named_owners(options);
    if (options.reference && asks_for_two_owners(options)) refuse("--reference runs with one owner");
    if (options.reference && options.device != "auto" && options.device != "cpu")
        refuse("--reference runs on the CPU, not on --device {}", printable(options.device));
}

}  // namespace tandem::engine
