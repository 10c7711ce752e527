// The owners beside the main device, and the table that names each expert's. When an owner is lost, another stands in
// for it until it comes back.
#pragma once

#include <deque>
#include <future>

#include "experts/owner.h"
#include "experts/worker_thread.h"

namespace tandem::experts {

// An owner, with what main keeps for it.
struct Seat {
    int index = 0;
    std::string name;
    std::shared_ptr<ExpertOwner> owner;
    PollingOwner* on_main_thread = nullptr;  // the same owner, if it has no thread of its own
    std::shared_ptr<void> pin;               // of its channel
    OwnerCosts costs;
    OwnerReport report;

    bool lost = false;
    int stand_in = -1;           // while it is lost, the seat that computes its experts
    std::future<bool> comeback;  // tries to bring it back
    WorkerThread thread;

    [[nodiscard]] const Channel& channel() const { return owner->channel(); }
};

class Roster {
public:
    // The table in main's memory: [layer][the most experts].
    static size_t table_bytes(const Workload& workload) { return workload.layers.size() * workload.most_experts(); }

    // Opens the owners, and reads no weights. The workload and main must outlive it.
    Roster(const Workload& workload, const Assignment& assignment, ops::Backend& main, uint8_t* table);
    ~Roster();

    [[nodiscard]] std::deque<Seat>& seats() { return seats_; }
    [[nodiscard]] const std::deque<Seat>& seats() const { return seats_; }
    // The seats that steps use now.
    [[nodiscard]] std::vector<Seat*> active();

    // For each expert, the seat that computes it if main does not: in the host's memory, and in main's.
    [[nodiscard]] std::span<const uint8_t> table(int layer) const;
    [[nodiscard]] const uint8_t* table_on_main(int layer) const { return on_main_ + size_t(layer) * stride_; }
    // The seat that an expert was given to, which may be lost.
    [[nodiscard]] Seat& home_of(int layer, int expert) { return seats_[home_[layer][expert]]; }
    // Follows a swap: the expert that left main goes to the owner of the one that came.
    void swap(int layer, int arrived, int left);

    // Takes a seat out of use, and gives its experts to another. Fails if no owner can take them.
    void lose(Seat& seat, std::string_view cause);
    // Runs work of an owner on this thread, and loses the owner if that fails. Returns whether it succeeded.
    bool guarded(Seat& seat, const std::function<void()>& work);
    // Takes in the owners that have come back, and starts to call on others. No step or swap may be under way.
    void look_for_returns();
    // Says whether seats were lost or taken in since the last call, which makes main's graphs wrong.
    [[nodiscard]] bool take_change() { return std::exchange(changed_, false); }

private:
    static constexpr uint8_t on_main = 0xff;

    Seat& add_seat(const Share& share);
    [[nodiscard]] Seat& find_stand_in(const Seat& lost, std::string_view cause);
    [[nodiscard]] HotSets experts_where(const std::function<bool(const Seat& home)>& wanted) const;
    void publish();

    const Workload& workload_;
    const Assignment assignment_;
    ops::Backend& main_;
    std::deque<Seat> seats_;
    std::vector<std::vector<uint8_t>> home_;  // [layer][expert]: a seat, or `on_main`
    size_t stride_;
    std::vector<uint8_t> table_;
    uint8_t* on_main_;
    bool changed_ = false, has_standby_ = false;
    std::shared_ptr<std::atomic<bool>> closing_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace tandem::experts
