#include "experts/local_owner.h"

#include <numeric>

#include "device/cpu/pages.h"
#include "ops/exchange/operations.h"

namespace tandem::experts {
namespace {

// A layer in host memory starts on a page, of up to this size, so that it can be pinned apart from the others.
constexpr size_t pin_alignment = size_t{64} << 10;

ExpertStore make_store(const Workload& workload, const Share& share, bool adaptive, bool is_host, ops::Arena& arena) {
    if (share.holds == Holds::Mapping) return {workload, arena};
    const bool cold_only = share.holds == Holds::Cold;
    const HotSets held =
        cold_only ? share.experts : top_of_each_layer(workload.zero_hotness(), workload.most_experts());
    return {workload, held, is_host && cold_only && adaptive, arena, is_host ? pin_alignment : 1};
}

// The later layers have graphs of their own, or there would be one for each pair of row counts.
template <class Visit>
void for_each_graph(StepRows rows, const Visit& visit) {
    if (rows.first > 0) visit(rows.first, StepRows{rows.first, 0});
    if (rows.later > 0) visit(-rows.later, StepRows{0, rows.later});
}

}  // namespace

LocalOwner::Memory::Memory(const Workload& workload, const Share& share, bool adaptive, const ops::DeviceSpec& backend,
                           ops::Arena& host, ops::Arena& device)
    : channel(workload, workload.input_forms(backend), host),
      store(make_store(workload, share, adaptive, backend.is_host(), backend.is_host() ? host : device)),
      input(channel.input),
      outputs(channel.outputs) {
    if (backend.is_host()) return;
    const size_t route_count = size_t(workload.rows) * workload.routes;
    input = device.take_activations(workload.rows, workload.width(), workload.input_forms(backend));
    outputs = device.take<float>(route_count * workload.width());
    sent = device.take<int32_t>(route_count);
    if (!adaptive) return;
    bounce = host.take(max_device_swaps * workload.largest_expert());
    transit = device.take(workload.largest_expert());
}

LocalOwner::Needs LocalOwner::needs(const Workload& workload, const Share& share, bool adaptive,
                                    const ops::DeviceSpec& backend) {
    ops::Arena host, device;
    const Memory memory(workload, share, adaptive, backend, host, device);
    return {round_up(host.used(), device::cpu::huge_page_bytes), device.used()};
}

LocalOwner::LocalOwner(Workload workload, const Share& share, bool adaptive)
    : workload_(std::move(workload)),
      holds_(share.holds),
      backend_(share.backend),
      host_bytes_(needs(workload_, share, adaptive, *backend_).host),
      host_(device::cpu::allocate_pages(host_bytes_)),
      device_(is_host() ? nullptr : backend_->allocate(needs(workload_, share, adaptive, *backend_).device)),
      pinned_(backend_->pin(host_pages())),
      host_arena_(host_.get()),
      device_arena_(device_.get()),
      memory_(workload_, share, adaptive, *backend_, host_arena_, device_arena_) {
    backend_->prepare(workload_.limits());
}

void LocalOwner::load(const device::Progress& progress) { memory_.store.load(*backend_, progress); }
std::span<std::byte> LocalOwner::host_pages() const { return {host_.get(), host_bytes_}; }

std::vector<std::span<std::byte>> LocalOwner::host_pieces() const {
    std::vector<std::span<std::byte>> pieces;
    size_t begin = 0;
    for (const size_t end : is_host() ? memory_.store.layer_offsets() : std::span<const size_t>()) {
        pieces.push_back(host_pages().subspan(begin, end - begin));
        begin = end;
    }
    pieces.push_back(host_pages().subspan(begin));
    return pieces;
}

OwnerCosts LocalOwner::costs() {
    return {.rates = measure_owner(*backend_, workload_, memory_.store),
            .reads_disk = holds_ == Holds::Mapping && !workload_.is_resident()};
}

double LocalOwner::measure_reading(const ConcurrentWork& concurrent) {
    return experts::measure_reading(*backend_, workload_, memory_.store, concurrent);
}

void LocalOwner::queue_experts(int layer, int rows, const int32_t* sent, bool in_graph) {
    const int routes = rows * workload_.routes_in(layer);
    ops::RunExperts op{};
    op.rows = rows;
    op.input = memory_.input;
    op.chosen = is_host() ? sent : memory_.sent;
    op.used = workload_.routes_in(layer);
    op.out = memory_.outputs;
    memory_.store.table(layer).point(workload_.layers[layer], op);
    if (is_host()) return backend_->run(op);

    backend_->run(copy_of_routes(routes, sent, memory_.sent));
    for_each_plane(channel().input, op.input, rows, [&](const std::byte* from, std::byte* to, size_t bytes) {
        // Many rows come faster by the copy engine, but a step's graph holds only kernels.
        in_graph ? backend_->run(ops::CopyRows{1, bytes, from, to}) : backend_->upload(to, from, bytes);
    });
    backend_->run(op);
    backend_->run(copy_of_vectors(routes, workload_.width(), op.out, channel().outputs, op.chosen));
}

void LocalOwner::queue_step(StepRows rows) {
    for (int layer = 0; layer < std::ssize(workload_.layers); ++layer) {
        if (rows.of(workload_, layer) == 0) continue;
        ops::DispatchMessage& message = channel().messages[layer];
        Channel::Clocks& clocks = channel().clocks[layer];
        backend_->run(ops::Await{&message.posted, channel().broken, patience_for_main, clocks.peer_wait});
        queue_experts(layer, rows.of(workload_, layer), message.sent, true);
        backend_->run(ops::Raise{&message.answered, &clocks.peer_done});
    }
}

void LocalOwner::prepare_step(StepRows rows) {
    for_each_graph(rows, [&](int key, StepRows part) { backend_->capture(key, [&] { queue_step(part); }); });
}

void LocalOwner::serve_step(StepRows rows) {
    for_each_graph(rows, [&](int key, StepRows part) { backend_->replay(key, [&] { queue_step(part); }); });
    backend_->wait();
}

void LocalOwner::serve_batch(int layer, int rows, int /*step_rows*/) {
    queue_experts(layer, rows, channel().sent, false);
    backend_->wait();
}

Slots LocalOwner::bounce(int layer, int index) const {
    return {workload_.layers[layer], memory_.bounce + index * workload_.largest_expert(), 1};
}

std::optional<Export> LocalOwner::export_expert(int layer, int expert, int index) {
    const Places held = memory_.store.table(layer).of(expert);
    if (is_host()) return Export{held};
    const Slots transit{workload_.layers[layer], memory_.transit, 1};
    for (int part = 0; part < expert_parts; ++part)
        backend_->restore(transit.layer.matrices(part, held[part], 1), transit.at(0, part));
    backend_->download(bounce(layer, index).base, transit.base, transit.layer.expert_bytes());
    return Export{bounce(layer, index).places(0)};
}

Places LocalOwner::import_buffer(int layer, int index) {
    if (has_every_expert()) return {};
    return is_host() ? memory_.store.spare(layer) : bounce(layer, index).places(0);
}

void LocalOwner::import_expert(int layer, int exported, int arrived, int index) {
    if (has_every_expert()) return;
    PlaceTable& table = memory_.store.table(layer);
    Places slot = table.of(exported);
    if (is_host()) {
        std::swap(slot, memory_.store.spare(layer));
    } else {
        const Slots transit{workload_.layers[layer], memory_.transit, 1};
        backend_->upload(transit.base, bounce(layer, index).base, transit.layer.expert_bytes());
        for (int part = 0; part < expert_parts; ++part)
            backend_->arrange(transit.layer.matrices(part, transit.at(0, part), 1), writable(slot[part]));
    }
    table.set(exported, {});
    table.set(arrived, slot);
    table.publish(*backend_);
    backend_->wait();
}

}  // namespace tandem::experts
