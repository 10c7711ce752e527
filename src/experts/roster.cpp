#include "experts/roster.h"

#include "base/error.h"

namespace tandem::experts {
namespace {

constexpr std::chrono::milliseconds between_calls{500};

}  // namespace

Roster::Roster(const Workload& workload, const Assignment& assignment, ops::Backend& main, uint8_t* table)
    : workload_(workload),
      assignment_(assignment),
      main_(main),
      stride_(workload.most_experts()),
      table_(table_bytes(workload)),
      on_main_(table) {
    for (const ExpertLayer& layer : workload.layers) home_.emplace_back(layer.experts(), on_main);
    for (const Share& share : assignment.shares) {
        const Seat& seat = add_seat(share);
        for (size_t layer = 0; layer < home_.size(); ++layer)
            for (const int expert : share.experts[layer]) home_[layer][expert] = uint8_t(seat.index);
    }
    publish();
}

Roster::~Roster() { *closing_ = true; }

Seat& Roster::add_seat(const Share& share) {
    std::shared_ptr<ExpertOwner> owner = open_owner(workload_, share, assignment_, main_);
    Seat& seat = seats_.emplace_back();
    seat.index = int(seats_.size()) - 1;
    seat.name = seat.report.device = share.name;
    seat.owner = std::move(owner);
    if (!share.backend && !share.worker) seat.on_main_thread = dynamic_cast<PollingOwner*>(seat.owner.get());
    return seat;
}

// The standby rests while it stands in for nobody.
std::vector<Seat*> Roster::active() {
    std::vector<Seat*> active;
    for (Seat& seat : seats_) {
        const bool is_standby = has_standby_ && &seat == &seats_.back();
        if (!seat.lost && (!is_standby || std::ranges::count(seats_, seat.index, &Seat::stand_in) > 0))
            active.push_back(&seat);
    }
    return active;
}

std::span<const uint8_t> Roster::table(int layer) const {
    return std::span(table_).subspan(layer * stride_, home_[layer].size());
}

// A hot expert's route leaves main only for a sole owner that has every expert, which is the first seat.
void Roster::publish() {
    for (size_t layer = 0; layer < home_.size(); ++layer) {
        for (size_t expert = 0; expert < home_[layer].size(); ++expert) {
            const Seat& home = seats_[home_[layer][expert] == on_main ? 0 : home_[layer][expert]];
            table_[layer * stride_ + expert] = uint8_t(home.lost ? home.stand_in : home.index);
        }
    }
    main_.upload(on_main_, table_.data(), table_.size());
}

void Roster::swap(int layer, int arrived, int left) {
    std::swap(home_[layer][arrived], home_[layer][left]);
    uint8_t* row = &table_[layer * stride_];
    row[left] = row[arrived];
    if (seats_.size() > 1) main_.upload(on_main_ + layer * stride_, row, stride_);
}

HotSets Roster::experts_where(const std::function<bool(const Seat& home)>& wanted) const {
    HotSets experts(home_.size());
    for (size_t layer = 0; layer < home_.size(); ++layer)
        for (int expert = 0; expert < std::ssize(home_[layer]); ++expert)
            if (home_[layer][expert] != on_main && wanted(seats_[home_[layer][expert]]))
                experts[layer].push_back(expert);
    return experts;
}

Seat& Roster::find_stand_in(const Seat& lost, std::string_view cause) {
    for (Seat& seat : seats_)
        if (!seat.lost && seat.owner->has_every_expert()) return seat;
    // A second disk tier would read the same file.
    if (has_standby_ || lost.costs.reads_disk || !assignment_.standby) fail("{} failed: {}", lost.name, cause);
    Share share = assignment_.standby(
        bytes_of(experts_where([](const Seat& home) { return home.lost; }), workload_.expert_bytes()));
    share.experts = HotSets(home_.size());
    Seat& standby = add_seat(share);
    has_standby_ = true;
    standby.pin = main_.pin(standby.owner->channel_pages());
    standby.owner->load({});
    standby.costs = standby.owner->costs();
    return standby;
}

void Roster::lose(Seat& seat, std::string_view cause) {
    seat.lost = seat.report.lost = changed_ = true;
    ++seat.report.losses;
    Seat& stand_in = find_stand_in(seat, cause);
    for (Seat& other : seats_)
        if (&other == &seat || other.stand_in == seat.index) other.stand_in = stand_in.index;
    stand_in.owner->reassign(
        experts_where([&](const Seat& home) { return &home == &stand_in || home.stand_in == stand_in.index; }));
    publish();
    assignment_.log(fmt::format("{} is lost: {}; its experts go to {}", seat.name, cause, stand_in.name));
}

bool Roster::guarded(Seat& seat, const std::function<void()>& work) {
    try {
        work();
        return true;
    } catch (const std::exception& error) {
        lose(seat, error.what());
        return false;
    }
}

void Roster::look_for_returns() {
    for (Seat& seat : seats_) {
        if (!seat.lost || !seat.costs.is_remote) continue;
        if (!seat.comeback.valid()) {
            seat.comeback = std::async(
                std::launch::async, [owner = seat.owner, closing = closing_,
                                     experts = experts_where([&](const Seat& home) { return &home == &seat; })] {
                    while (!*closing) {
                        try {
                            return owner->come_back(experts, [closing] { return closing->load(); });
                        } catch (const std::exception&) {  // it is still away
                            std::this_thread::sleep_for(between_calls);
                        }
                    }
                    return false;
                });
        }
        if (seat.comeback.wait_for(std::chrono::seconds(0)) != std::future_status::ready || !seat.comeback.get())
            continue;
        Seat& stand_in = seats_[std::exchange(seat.stand_in, -1)];
        seat.lost = seat.report.lost = false;
        seat.costs = seat.owner->costs();
        changed_ = true;
        stand_in.owner->reassign(
            experts_where([&](const Seat& home) { return &home == &stand_in || home.stand_in == stand_in.index; }));
        publish();
        assignment_.log(fmt::format("{} is back, and has its experts again", seat.name));
    }
}

}  // namespace tandem::experts
