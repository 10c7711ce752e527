// An owner of routed experts beside the main device: a pool of CPU threads, a GPU, the disk tier or another machine.
// Main posts routes and activations in its channel, and it answers with a vector for each route.
#pragma once

#include "experts/assignment.h"
#include "experts/channel.h"
#include "experts/rates.h"
#include "tandem/base/activity.h"

namespace tandem::experts {

// An expert that is about to move to main, in host memory and the file's layout.
struct Export {
    Places places;
    std::function<void()> fill{};  // if present, the copying thread calls it before it reads `places`
};

// One thread at a time may use it: its own during a step, and the engine's between steps.
class ExpertOwner {
public:
    virtual ~ExpertOwner() = default;

    [[nodiscard]] virtual const Channel& channel() const = 0;
    // The whole pages that hold the channel, which main must pin.
    [[nodiscard]] virtual std::span<std::byte> channel_pages() const = 0;
    [[nodiscard]] virtual uint64_t bytes_to_load() const = 0;
    virtual void load(const device::Progress& progress) = 0;
    // It is measured after loading.
    [[nodiscard]] virtual OwnerCosts costs() = 0;

    // Serves every layer's dispatch in a decode step, until the channel's `broken` is raised.
    virtual void prepare_step(StepRows /*rows*/) {}
    virtual void serve_step(StepRows rows) = 0;
    // Whether a dispatch should bring a guess at the next layer's routes.
    [[nodiscard]] virtual bool wants_predictions() const { return false; }
    // Serves one batch of a step of `step_rows` with prompt rows. Its routes are the channel's `sent`.
    virtual void serve_batch(int layer, int rows, int step_rows) = 0;

    // Its side of swap number `index` of a round. It gives main an expert, unless that would be slow just now. Main
    // writes the one that it evicts to `import_buffer`, if that is not null. `import_expert` then completes the swap.
    [[nodiscard]] virtual int max_swaps() const = 0;
    [[nodiscard]] virtual std::optional<Export> export_expert(int layer, int expert, int index) = 0;
    [[nodiscard]] virtual Places import_buffer(int layer, int index) = 0;
    virtual void import_expert(int layer, int exported, int arrived, int index) = 0;

    // Whether it can compute any expert, and so stand in for an owner that is lost.
    [[nodiscard]] virtual bool has_every_expert() const = 0;
    // Tells such an owner that it now owns other experts.
    virtual void reassign(const HotSets& /*experts*/) {}
    // After it was lost, tries once to be ready again for these experts. It may take long, and gives up when `stops`.
    // Returns false if there is no use in trying again, and throws if there is.
    virtual bool come_back(const HotSets& /*experts*/, const std::function<bool()>& /*stops*/) { return false; }

    // Adds what only it knows.
    virtual void add_to(OwnerReport& /*report*/) const {}
};

// An owner whose own thread waits for each layer's dispatch.
class PollingOwner : public ExpertOwner {
public:
    PollingOwner(Workload workload, unsigned input_forms);
    static size_t channel_bytes(const Workload& workload, unsigned input_forms);

    [[nodiscard]] const Channel& channel() const final { return channel_; }
    [[nodiscard]] std::span<std::byte> channel_pages() const final { return {pages_.get(), page_bytes_}; }
    void serve_step(StepRows rows) final;
    // Waits for one layer's dispatch, and answers it.
    void serve_layer(int layer, int rows);

protected:
    // Fills the channel's outputs for the routes that have an expert. `predicted` are all routes of the next layer.
    virtual void serve_routes(int layer, std::span<const int32_t> routes, std::span<const int32_t> predicted) = 0;

    const Workload workload_;

private:
    size_t page_bytes_;
    device::Memory pages_;
    ops::Arena arena_;
    Channel channel_;
};

// Allocates, and reads no weights.
std::shared_ptr<ExpertOwner> open_owner(const Workload& workload, const Share& share, const Assignment& assignment,
                                        ops::Backend& main);

}  // namespace tandem::experts
