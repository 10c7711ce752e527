// The second owner: a back end, the experts that it holds, and its side of the mailbox. It knows nothing of the model
// but the experts. One thread at a time may use it.
#pragma once

#include "experts/mailbox.h"
#include "experts/rates.h"

namespace tandem::experts {

class Peer {
public:
    struct Needs {
        uint64_t host = 0, device = 0;
    };
    static Needs needs(const Workload& workload, const Layout& layout, const ops::Backend& backend);

    // Allocates, and reads no weights.
    Peer(Workload workload, const Layout& layout, std::shared_ptr<ops::Backend> backend);
    [[nodiscard]] uint64_t bytes_to_load() const { return memory_.store.bytes_to_load(); }
    void load(const device::Progress& progress);

    [[nodiscard]] const Workload& workload() const { return workload_; }
    [[nodiscard]] const Mailbox& mailbox() const { return memory_.mailbox; }
    [[nodiscard]] const ExpertStore& store() const { return memory_.store; }
    // The mailbox, and the experts that are in host memory: what main should pin.
    [[nodiscard]] std::span<std::byte> host_pages() const;
    [[nodiscard]] bool is_host() const { return backend_->is_host(); }
    [[nodiscard]] bool holds_all() const { return holds_ != PeerHolds::Cold; }
    [[nodiscard]] std::optional<OwnerRates> measure();
    [[nodiscard]] double measure_reading(const Meanwhile& meanwhile);

    // Answers every layer's slip of a decode step. On a GPU that is one graph, which `prepare_step` records.
    void prepare_step(StepRows rows);
    void serve_step(StepRows rows);
    // Answers the mailbox's `sent`.
    void serve_batch(int layer, int rows);

    // A swap, as number `index` of its round. `lend` gives the expert that main will take, in host memory and the
    // file's layout. Main writes its own to `landing`, and `adopt` then takes that in place of the other.
    static constexpr int most_device_swaps = 8;
    Places lend(int layer, int expert, int index);
    Places landing(int layer, int index);
    void adopt(int layer, int lent, int arrived, int index);

private:
    // A CPU has all of it in host memory, and works in the mailbox itself.
    struct Memory {
        Memory(const Workload& workload, const Layout& layout, const ops::Backend& backend, ops::Arena& host,
               ops::Arena& device);

        Mailbox mailbox;
        ExpertStore store;
        ops::Activations input;
        float* routes;
        int32_t* sent = nullptr;
        std::byte* bounce = nullptr;   // on the host, for each swap of a round
        std::byte* transit = nullptr;  // on the device, for one expert
    };

    void queue_step(StepRows rows);
    void queue_experts(int layer, int rows, const int32_t* sent);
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
