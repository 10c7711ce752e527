// An owner on this machine: a back end, the experts that it holds in memory, and its side of the channel.
#pragma once

#include "experts/owner.h"

namespace tandem::experts {

class LocalOwner final : public ExpertOwner {
public:
    struct Needs {
        uint64_t host = 0, device = 0;
    };
    static Needs needs(const Workload& workload, const Share& share, bool adaptive, const ops::DeviceSpec& backend);

    // Allocates, and reads no weights.
    LocalOwner(Workload workload, const Share& share, bool adaptive);

    [[nodiscard]] const Channel& channel() const override { return memory_.channel; }
    [[nodiscard]] std::span<std::byte> channel_pages() const override { return host_pieces().front(); }
    [[nodiscard]] uint64_t bytes_to_load() const override { return memory_.store.bytes_to_load(); }
    void load(const device::Progress& progress) override;
    [[nodiscard]] OwnerCosts costs() override;

    // On a GPU, `serve_step` replays the graphs that `prepare_step` captures.
    void prepare_step(StepRows rows) override;
    void serve_step(StepRows rows) override;
    void serve_batch(int layer, int rows, int step_rows) override;

    // Swaps compete with a CPU's experts for memory bandwidth, so a round copies no more than about what a step reads.
    static constexpr int max_host_swaps = 48, max_device_swaps = 8;
    [[nodiscard]] int max_swaps() const override { return is_host() ? max_host_swaps : max_device_swaps; }
    [[nodiscard]] std::optional<Export> export_expert(int layer, int expert, int index) override;
    [[nodiscard]] Places import_buffer(int layer, int index) override;
    void import_expert(int layer, int exported, int arrived, int index) override;
    [[nodiscard]] bool has_every_expert() const override { return holds_ != Holds::Cold; }

    // Reads an expert from the file into another's slot.
    void replace(int layer, int released, int acquired) { memory_.store.replace(*backend_, layer, released, acquired); }

    [[nodiscard]] const Workload& workload() const { return workload_; }
    [[nodiscard]] const ExpertStore& store() const { return memory_.store; }
    // The pages that main pins to take experts from here: the channel, and the experts that are in host memory.
    [[nodiscard]] std::span<std::byte> host_pages() const;
    // The same pages in pieces that no copy or expert straddles: the channel, and then each layer that is held there.
    [[nodiscard]] std::vector<std::span<std::byte>> host_pieces() const;
    [[nodiscard]] bool is_host() const { return backend_->is_host(); }
    [[nodiscard]] double measure_reading(const ConcurrentWork& concurrent);

private:
    // A CPU keeps all of this in host memory, and computes directly in the channel.
    struct Memory {
        Memory(const Workload& workload, const Share& share, bool adaptive, const ops::DeviceSpec& backend,
               ops::Arena& host, ops::Arena& device);

        Channel channel;
        ExpertStore store;
        ops::Activations input;
        float* outputs;
        int32_t* sent = nullptr;
        std::byte* bounce = nullptr;   // on the host, for each swap of a round
        std::byte* transit = nullptr;  // on the device, for one expert
    };

    void queue_step(StepRows rows);
    void queue_experts(int layer, int rows, const int32_t* sent, bool in_graph);
    [[nodiscard]] Slots bounce(int layer, int index) const;

    Workload workload_;
    Holds holds_;
    std::shared_ptr<ops::Backend> backend_;
    size_t host_bytes_;
    device::Memory host_, device_;
    std::shared_ptr<void> pinned_;
    ops::Arena host_arena_, device_arena_;
    Memory memory_;
};

}  // namespace tandem::experts
