#include "experts/stage_planner.h"

#include <algorithm>
#include <cmath>

namespace tandem::experts {

Split explicit_split(int width, int alignment, double peer_fraction) {
    width = std::max(width, 0);
    alignment = std::max(alignment, 1);
    const int units = width / alignment;
    int peer = 0;
    if (width % alignment == 0 && peer_fraction == 1) {
        peer = width;
    } else if (width % alignment == 0 && units >= 2 && peer_fraction > 0 && peer_fraction < 1) {
        peer = alignment * std::clamp(int(std::lround(peer_fraction * units)), 1, units - 1);
    }
    return {width, alignment, width - peer, peer};
}

Split balanced_split(int width, int alignment, Load main, Load peer) {
    const auto sensible = [](Load load) {
        return std::isfinite(load.rate) && std::isfinite(load.queued) && load.rate > 0 && load.queued >= 0;
    };
    if (width <= 0 || alignment <= 0 || !sensible(main) || !sensible(peer)) return explicit_split(width, alignment, 0);
    const double share = (peer.rate * (main.queued + width) - main.rate * peer.queued) / (main.rate + peer.rate);
    return explicit_split(width, alignment, std::clamp(share, 0.0, double(width)) / width);
}

Split if_faster(int width, int alignment, Load main, Load peer) {
    const Split split = balanced_split(width, alignment, main, peer), none = explicit_split(width, alignment, 0);
    return finish_time(split, main, peer) < finish_time(none, main, peer) ? split : none;
}

double finish_time(const Split& split, Load main, Load peer) {
    return std::max((main.queued + split.main) / main.rate, (peer.queued + split.peer) / peer.rate);
}

}  // namespace tandem::experts
