#include "experts/pinned_experts.h"

#include <algorithm>

#include "base/error.h"
#include "device/cpu/pages.h"

namespace tandem::experts {
namespace {

using Pins = std::vector<std::shared_ptr<void>>;

// Both give nothing where the driver refuses.
std::optional<std::shared_ptr<void>> try_pin(ops::Backend& main, std::span<std::byte> pages) {
    try {
        return main.pin(pages);
    } catch (const RunError&) {
        return std::nullopt;
    }
}

std::optional<std::shared_ptr<void>> try_pin(ops::Backend& main, std::span<const std::byte> pages) {
    std::shared_ptr<void> pin = main.pin_to_read(pages);
    return pin || main.is_host() ? std::optional(std::move(pin)) : std::nullopt;
}

template <class Pieces>
Pins pin_until_refused(ops::Backend& main, const Pieces& pieces) {
    Pins pins;
    for (const auto& pages : pieces) {
        auto pin = try_pin(main, pages);
        if (!pin) break;
        pins.push_back(std::move(*pin));
    }
    return pins;
}

template <class Pieces>
Pins pin_leaving_headroom(ops::Backend& main, const Pieces& pieces) {
    const device::Memory pages = device::cpu::allocate_pages(PinnedExperts::headroom);
    const auto held_meanwhile = try_pin(main, std::span(pages.get(), PinnedExperts::headroom));
    return held_meanwhile ? pin_until_refused(main, pieces) : Pins();
}

}  // namespace

void PinnedExperts::pin_copy(ops::Backend& main, const LocalOwner& peer) {
    const std::vector<std::span<std::byte>> pieces = peer.host_pieces();
    const auto of_layers = std::span(pieces).subspan(1);
    layers_.assign(of_layers.size(), true);
    if (auto whole = try_pin(main, peer.host_pages())) return pins_.push_back(std::move(*whole));

    pins_.push_back(main.pin(pieces.front()));
    if (of_layers.empty()) return;
    const Pins pins = pin_leaving_headroom(main, of_layers);
    pins_.insert(pins_.end(), pins.begin(), pins.end());
    std::fill(layers_.begin() + std::ssize(pins), layers_.end(), false);
}

void PinnedExperts::pin_mapping(ops::Backend& main, const Workload& workload) {
    // Each tensor lies within one run of pages.
    const std::vector<std::span<const std::byte>> runs = workload.mapped_pages();
    Pins pins = pin_until_refused(main, runs);
    if (!pins.empty() && pins.size() < runs.size()) {
        pins.clear();
        pins = pin_leaving_headroom(main, runs);
    }
    pins_.insert(pins_.end(), pins.begin(), pins.end());
    // The runs ascend, so every tensor before the first refused one is pinned.
    const auto is_pinned = [&](const gguf::Tensor* part) {
        return pins.size() == runs.size() || std::less()(part->mapped, runs[pins.size()].data());
    };
    for (const ExpertLayer& layer : workload.layers) layers_.push_back(std::ranges::all_of(layer.parts, is_pinned));
}

int PinnedExperts::refused_layers() const { return int(std::count(layers_.begin(), layers_.end(), false)); }

}  // namespace tandem::experts
