// The second owner: a back end, the experts that it holds, and its side of the channel. One thread at a time may
// use it.
#pragma once

#include "experts/assignment.h"
#include "experts/channel.h"
#include "experts/rates.h"

namespace tandem::experts {

class Peer {
public:
    struct Needs {
        uint64_t host = 0, device = 0;
    };
    static Needs needs(const Workload& workload, const Assignment& assignment, const ops::DeviceSpec& backend);

    // Allocates, and reads no weights.
    Peer(Workload workload, const Assignment& assignment, std::shared_ptr<ops::Backend> backend);
    [[nodiscard]] uint64_t bytes_to_load() const { return memory_.store.bytes_to_load(); }
    void load(const device::Progress& progress);

    [[nodiscard]] const Workload& workload() const { return workload_; }
    [[nodiscard]] const Channel& channel() const { return memory_.channel; }
    [[nodiscard]] const ExpertStore& store() const { return memory_.store; }
    // The pages that main should pin: the channel, and the experts that are in host memory.
    [[nodiscard]] std::span<std::byte> host_pages() const;
    // The same pages in pieces that no copy or expert straddles: the channel, and then each layer that is held there.
    [[nodiscard]] std::vector<std::span<std::byte>> host_pieces() const;
    [[nodiscard]] bool is_host() const { return backend_->is_host(); }
    [[nodiscard]] bool holds_all() const { return holds_ != PeerHolds::Cold; }
    [[nodiscard]] std::optional<OwnerRates> measure();
    [[nodiscard]] double measure_reading(const ConcurrentWork& concurrent);

    // Serves every layer's dispatch in a decode step. On a GPU it replays the graphs that `prepare_step` captures.
    void prepare_step(StepRows rows);
    void serve_step(StepRows rows);
    // Serves one batch of prefill, whose routes are the channel's `sent`.
    void serve_batch(int layer, int rows);

    // The peer's side of swap number `index` of a round. `export_expert` gives the expert that main will take, in host
    // memory and the file's layout. Main writes the one that it evicts to `import_buffer`, and `import_expert` then
    // stores that in place of the exported one.
    static constexpr int max_device_swaps = 8;
    Places export_expert(int layer, int expert, int index);
    Places import_buffer(int layer, int index);
    void import_expert(int layer, int exported, int arrived, int index);

private:
    // A CPU keeps all of this in host memory, and computes directly in the channel.
    struct Memory {
        Memory(const Workload& workload, const Assignment& assignment, const ops::DeviceSpec& backend, ops::Arena& host,
               ops::Arena& device);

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
    PeerHolds holds_;
    std::shared_ptr<ops::Backend> backend_;
    size_t host_bytes_;
    device::Memory host_, device_;
    std::shared_ptr<void> pinned_;
    ops::Arena host_arena_, device_arena_;
    Memory memory_;
};

}  // namespace tandem::experts
