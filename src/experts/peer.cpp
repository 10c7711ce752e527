#include "experts/peer.h"

#include <numeric>

#include "device/cpu/pages.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {
namespace {

// Main tells the peer when it gives up, so this ends only a wait whose process has stopped.
constexpr uint64_t patience_with_main = 600'000'000'000;

ExpertStore make_store(const Workload& workload, const Layout& layout, bool is_host, ops::Arena& arena) {
    if (layout.peer_holds == PeerHolds::Mapping) return {workload, arena};
    HotSets held = top_of_each_layer(Hotness(int(workload.layers.size()), workload.experts()), workload.experts());
    const bool cold_only = layout.peer_holds == PeerHolds::Cold;
    for (size_t layer = 0; layer < held.size() && cold_only; ++layer)
        for (const int expert : layout.hot[layer]) std::erase(held[layer], expert);
    return {workload, held, is_host && cold_only && layout.adaptive, arena};
}

}  // namespace

Peer::Memory::Memory(const Workload& workload, const Layout& layout, const ops::Backend& backend, ops::Arena& host,
                     ops::Arena& device)
    : mailbox(workload, workload.input_forms(backend), host),
      store(make_store(workload, layout, backend.is_host(), backend.is_host() ? host : device)),
      input(mailbox.input),
      routes(mailbox.routes) {
    if (backend.is_host()) return;
    const size_t route_count = size_t(workload.rows) * workload.routes;
    input = device.take_activations(workload.rows, workload.width(), workload.input_forms(backend));
    routes = device.take<float>(route_count * workload.width());
    sent = device.take<int32_t>(route_count);
    if (!layout.adaptive) return;
    bounce = host.take(most_device_swaps * workload.largest_expert());
    transit = device.take(workload.largest_expert());
}

Peer::Needs Peer::needs(const Workload& workload, const Layout& layout, const ops::Backend& backend) {
    ops::Arena host, device;
    const Memory memory(workload, layout, backend, host, device);
    return {round_up(host.used(), ops::cpu::huge_page_bytes), device.used()};
}

Peer::Peer(Workload workload, const Layout& layout, std::shared_ptr<ops::Backend> backend)
    : workload_(std::move(workload)),
      holds_(layout.peer_holds),
      backend_(std::move(backend)),
      host_bytes_(needs(workload_, layout, *backend_).host),
      host_(ops::cpu::allocate_pages(host_bytes_)),
      device_(is_host() ? nullptr : backend_->allocate(needs(workload_, layout, *backend_).device)),
      pinned_(backend_->pin(host_pages())),
      host_arena_(host_.get()),
      device_arena_(device_.get()),
      memory_(workload_, layout, *backend_, host_arena_, device_arena_) {
    backend_->prepare(workload_.limits());
}

void Peer::load(const device::Progress& progress) { memory_.store.load(*backend_, progress); }
std::span<std::byte> Peer::host_pages() const { return {host_.get(), host_bytes_}; }
std::optional<OwnerRates> Peer::measure() { return measure_owner(*backend_, workload_, memory_.store); }

double Peer::measure_reading(const Meanwhile& meanwhile) {
    return experts::measure_reading(*backend_, workload_, memory_.store, meanwhile);
}

void Peer::queue_experts(int layer, int rows, const int32_t* sent) {
    const int routes = rows * workload_.routes;
    ops::RunExperts op{};
    op.rows = rows;
    op.input = memory_.input;
    op.chosen = is_host() ? sent : memory_.sent;
    op.used = workload_.routes;
    op.out = memory_.routes;
    memory_.store.table(layer).point(workload_.layers[layer], op);
    if (is_host()) return backend_->run(op);

    backend_->run(copy_of_routes(routes, sent, memory_.sent));
    for_each_plane(mailbox().input, op.input, rows, [&](const std::byte* from, std::byte* to, size_t bytes) {
        // Many rows come faster by the copy engine, but a step's graph holds only kernels.
        rows > ops::max_decode_rows ? backend_->upload(to, from, bytes)
                                    : backend_->run(ops::CopyRows{1, bytes, from, to});
    });
    backend_->run(op);
    backend_->run(copy_of_vectors(routes, workload_.width(), op.out, mailbox().routes, op.chosen));
}

void Peer::queue_step(StepRows rows) {
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer) {
        if (rows.of(workload_, layer) == 0) continue;
        ops::DispatchMessage& slip = mailbox().slips[layer];
        Mailbox::Clocks& clocks = mailbox().clocks[layer];
        backend_->run(ops::Await{&slip.posted, mailbox().broken, patience_with_main, clocks.peer_wait});
        queue_experts(layer, rows.of(workload_, layer), slip.sent);
        backend_->run(ops::Raise{&slip.answered, &clocks.peer_done});
    }
}

void Peer::prepare_step(StepRows rows) {
    backend_->capture(rows.key(), [&] { queue_step(rows); });
}

void Peer::serve_step(StepRows rows) {
    backend_->replay(rows.key(), [&] { queue_step(rows); });
    backend_->wait();
}

void Peer::serve_batch(int layer, int rows) {
    queue_experts(layer, rows, mailbox().sent);
    backend_->wait();
}

Slots Peer::bounce(int layer, int index) const {
    return {workload_.layers[layer], memory_.bounce + index * workload_.largest_expert(), 1};
}

Places Peer::lend(int layer, int expert, int index) {
    const Places held = memory_.store.table(layer).of(expert);
    if (is_host()) return held;
    const Slots transit{workload_.layers[layer], memory_.transit, 1};
    for (int part = 0; part < expert_parts; ++part)
        backend_->restore(transit.layer.matrices(part, held[part], 1), transit.at(0, part));
    backend_->download(bounce(layer, index).base, transit.base, transit.layer.expert_bytes());
    return bounce(layer, index).places(0);
}

Places Peer::landing(int layer, int index) {
    return is_host() ? memory_.store.spare(layer) : bounce(layer, index).places(0);
}

void Peer::adopt(int layer, int lent, int arrived, int index) {
    PlaceTable& table = memory_.store.table(layer);
    Places slot = table.of(lent);
    if (is_host()) {
        std::swap(slot, memory_.store.spare(layer));
    } else {
        const Slots transit{workload_.layers[layer], memory_.transit, 1};
        backend_->upload(transit.base, bounce(layer, index).base, transit.layer.expert_bytes());
        for (int part = 0; part < expert_parts; ++part)
            backend_->arrange(transit.layer.matrices(part, transit.at(0, part), 1), writable(slot[part]));
    }
    table.set(lent, {});
    table.set(arrived, slot);
    table.publish(*backend_);
    backend_->wait();
}

}  // namespace tandem::experts
