#include "experts/remote/remote_owner.h"

#include "device/cpu/pages.h"

namespace tandem::experts::remote {
namespace {

// The worker reports its progress far more often, but it must first allocate and pin its memory.
constexpr milliseconds loading_patience{120'000};

}  // namespace

RemoteOwner::RemoteOwner(const Workload& workload, const Share& share, unsigned input_forms)
    : PollingOwner(workload, input_forms),
      connection_(share.worker),
      experts_(share.experts),
      input_forms_(input_forms),
      bounce_(device::cpu::allocate_pages(max_remote_swaps * workload.largest_expert())) {}

void RemoteOwner::load(const device::Progress& progress) {
    Wire& wire = connection_->wire();
    wire.begin(Load{connection_->client(), input_forms_});
    for (int layer = 0; layer < workload_.prefill_layers; ++layer) {
        std::vector<std::byte> owned(workload_.layers[layer].experts());
        for (const int expert : experts_[layer]) owned[expert] = std::byte{1};
        wire.add(owned);
    }
    wire.send();
    for (const uint64_t total = bytes_to_load();;) {
        Body body = wire.receive(std::max(sizeof(Loading), sizeof(Ready)), loading_patience);
        if (body.kind == Kind::Loading) {
            if (progress) progress(std::min(body.head<Loading>().done, total), total);
            continue;
        }
        const OwnerRates rates = body.head<Ready>().rates;
        // These size the timeouts, so they must be sane: a byte a microsecond is slower than any machine.
        if (!(rates.read >= 0 && rates.read < 1e-6 && rates.multiply >= 0 && rates.multiply <= rates.read))
            fail("it reports an impossible speed");
        costs_.rates = rates;
        exchanges_.clear();
        return;
    }
}

bool RemoteOwner::come_back(const HotSets& experts, const std::function<bool()>& stops) {
    experts_ = experts;
    connection_->reopen(stops);
    load({});
    return true;
}

void RemoteOwner::serve_batch(int layer, int rows, int /*step_rows*/) {
    forward(layer, {channel().sent, size_t(rows) * workload_.routes});
}

void RemoteOwner::serve_routes(int layer, std::span<const int32_t> routes, std::span<const int32_t> /*predicted*/) {
    if (const std::optional<double> seconds = forward(layer, routes)) {
        network_seconds_ += *seconds;
        ++round_trips_;
    }
}

std::optional<double> RemoteOwner::forward(int layer, std::span<const int32_t> routes) {
    const auto sent = int(std::ssize(routes) - std::ranges::count(routes, ops::no_expert));
    try {
        return sent > 0 ? std::optional(exchange_work(layer, routes, sent)) : std::nullopt;
    } catch (const RunError&) {
        connection_->close();
        throw;
    }
}

double RemoteOwner::exchange_work(int layer, std::span<const int32_t> routes, int sent) {
    const auto start = std::chrono::steady_clock::now();
    Wire& wire = connection_->wire();
    const milliseconds reading = time_to_read(workload_, int(exchanges_.size()));
    for (const Exchange& exchange : std::exchange(exchanges_, {})) wire.send(exchange);
    const int rows = int(routes.size()) / workload_.routes;
    wire.begin(Work{uint32_t(layer), uint32_t(rows)});
    wire.add(std::as_bytes(routes));
    for (const std::span<std::byte> plane : channel().input.planes(rows)) wire.add(plane);
    wire.send();

    const size_t width = workload_.width();
    Body body = wire.receive(sizeof(Result) + sent * width * sizeof(float),
                             usual_patience + reading + time_to_compute(workload_, costs_, sent));
    const auto result = body.head<Result>();
    for (size_t route = 0; route < routes.size(); ++route)
        if (routes[route] != ops::no_expert)
            body.read(std::as_writable_bytes(std::span(channel().outputs + route * width, width)));
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    return std::max(took.count() - 1e-9 * double(result.nanoseconds), 0.0);
}

std::optional<Export> RemoteOwner::export_expert(int layer, int expert, int index) {
    const ExpertLayer& of_layer = workload_.layers[layer];
    const Slots slot{of_layer, bounce_.get() + index * workload_.largest_expert(), 1};
    return Export{slot.places(0), [&of_layer, slot, expert] {
                      for (int part = 0; part < expert_parts; ++part) {
                          const uint64_t bytes = of_layer.part_bytes(part);
                          of_layer.parts[part]->read(expert * bytes, {slot.at(0, part), bytes});
                      }
                  }};
}

void RemoteOwner::import_expert(int layer, int exported, int arrived, int /*index*/) {
    exchanges_.push_back({uint32_t(layer), uint32_t(exported), uint32_t(arrived)});
}

void RemoteOwner::add_to(OwnerReport& report) const {
    report.round_trips = round_trips_;
    report.network_seconds = network_seconds_;
}

}  // namespace tandem::experts::remote
