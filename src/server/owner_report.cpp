#include "server/owner_report.h"

namespace tandem::server {

JsonObject owner_json(const OwnerReport& owner) {
    JsonObject json;
    json.add("device", owner.device)
        .add("lost", owner.lost)
        .add("losses", owner.losses)
        .add("routes", owner.routes)
        .add("busy_s", owner.busy_seconds);
    if (owner.round_trips > 0) json.add("round_trips", owner.round_trips).add("network_s", owner.network_seconds);
    if (const std::optional<DiskActivity>& disk = owner.disk)
        json.add("disk", JsonObject()
                             .add("method", disk->method)
                             .add("read_gb_s", disk->read_rate / 1e9)
                             .add("read_bytes", disk->read_bytes)
                             .add("hits", disk->hits)
                             .add("misses", disk->misses)
                             .add("reads_ahead", disk->reads_ahead)
                             .add("predictable_routes", disk->predictable_routes)
                             .add("predicted_routes", disk->predicted_routes)
                             .add("waiting_s", disk->waiting_seconds));
    return json;
}

}  // namespace tandem::server
