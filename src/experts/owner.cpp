#include "experts/owner.h"

#include "device/cpu/pages.h"
#include "experts/disk/disk_owner.h"
#include "experts/local_owner.h"
#include "experts/remote/remote_owner.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::experts {

size_t PollingOwner::channel_bytes(const Workload& workload, unsigned input_forms) {
    ops::Arena counted;
    const Channel channel(workload, input_forms, counted);
    return round_up(counted.used(), device::cpu::huge_page_bytes);
}

PollingOwner::PollingOwner(Workload workload, unsigned input_forms)
    : workload_(std::move(workload)),
      page_bytes_(channel_bytes(workload_, input_forms)),
      pages_(device::cpu::allocate_pages(page_bytes_)),
      arena_(pages_.get()),
      channel_(workload_, input_forms, arena_) {}

void PollingOwner::serve_step(StepRows rows) {
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer)
        if (rows.of(workload_, layer) > 0) serve_layer(layer, rows.of(workload_, layer));
}

void PollingOwner::serve_layer(int layer, int rows) {
    ops::DispatchMessage& message = channel_.messages[layer];
    Channel::Clocks& clocks = channel_.clocks[layer];
    ops::await_on_host({&message.posted, channel_.broken, patience_for_main, clocks.peer_wait});
    const size_t routes = size_t(rows) * workload_.routes_in(layer);
    const bool predicts = wants_predictions() && layer + 1 < workload_.prefill_layers;
    serve_routes(layer, {message.sent, routes}, {message.predicted, predicts ? routes : 0});
    ops::raise_on_host({&message.answered, &clocks.peer_done});
}

std::shared_ptr<ExpertOwner> open_owner(const Workload& workload, const Share& share, const Assignment& assignment,
                                        ops::Backend& main) {
    if (share.worker) {
        Workload of_worker = workload;
        of_worker.layers.resize(workload.prefill_layers);  // it has no drafter
        return std::make_shared<remote::RemoteOwner>(workload, share, of_worker.input_forms(main));
    }
    if (share.holds == Holds::Cache) return std::make_shared<DiskOwner>(workload, share, assignment.prior, main);
    return std::make_shared<LocalOwner>(workload, share, assignment.adaptive);
}

}  // namespace tandem::experts
