// Divides an amount of work, its "width", between two owners in multiples of an alignment. It knows nothing of models
// or devices.
#pragma once

namespace tandem::experts {

struct Split {
    int width = 0, alignment = 1;
    int main = 0, peer = 0;  // they sum to the width

    [[nodiscard]] double peer_fraction() const { return width > 0 ? double(peer) / width : 0; }
    [[nodiscard]] bool valid() const { return width > 0; }
    [[nodiscard]] bool uses_peer() const { return peer > 0; }
    [[nodiscard]] bool is_split() const { return main > 0 && peer > 0; }
};

// Gives the peer the nearest whole number of units, and at least one for each owner unless the fraction is 0 or 1.
// Arguments that make no sense leave everything on main.
Split explicit_split(int width, int alignment, double peer_fraction);

struct Load {
    double rate = 0;    // width in any one unit of time
    double queued = 0;  // work that comes first, as a width
};

// The split at which both owners finish together, rounded as above. That is not always the faster neighbour.
Split balanced_split(int width, int alignment, Load main, Load peer);

// The balanced split, unless rounding to a whole unit has made it slower than leaving everything on main.
Split if_faster(int width, int alignment, Load main, Load peer);

// The time at which the slower owner finishes.
double finish_time(const Split& split, Load main, Load peer);

}  // namespace tandem::experts
