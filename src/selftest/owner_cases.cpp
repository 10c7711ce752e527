// What a drafter and a second owner need beside the forward pass: accept, the handover, and experts that move.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "backend/cpu/pages.h"
#include "backend/host/handover.h"
#include "selftest/cases.h"

namespace tandem::selftest {
namespace {

using namespace backend;

constexpr int forked_routes = 48, parcel_width = 64;

// Host memory that the device can reach.
struct Exchange {
    Slip slip;
    uint32_t broken, done;
    uint64_t clock[3];
    alignas(16) float question[parcel_width], answers[forked_routes][parcel_width];

    // The second owner's side.
    void answer(const std::stop_token& stop) {
        while (!is_raised(slip.posted) && !stop.stop_requested()) std::this_thread::yield();
        for (int route = 0; route < forked_routes; ++route)
            for (int i = 0; i < parcel_width; ++i) answers[route][i] = question[i] + float(slip.sent[route]);
        raise_flag(slip.answered);
    }
};

Call set_up_handover(Stage& stage) {
    Backend& device = stage.device;
    const Memory pages = cpu::allocate_pages(cpu::huge_page_bytes);
    // The pages are released after they are unpinned.
    const auto pinned = std::make_shared<std::pair<Memory, std::shared_ptr<void>>>(
        pages, device.pin({pages.get(), cpu::huge_page_bytes}));
    auto* exchange = reinterpret_cast<Exchange*>(pages.get());
    const auto bytes = [](auto* floats) { return reinterpret_cast<std::byte*>(floats); };

    Random random(1);
    std::vector<int32_t> chosen(forked_routes);
    for (int32_t& expert : chosen) expert = random.below(10);
    std::vector<const std::byte*> places(10);
    std::fill_n(places.begin(), 6, &poison);
    float* question = stage.put(Floats(parcel_width));
    const Fork fork{{forked_routes, stage.put(chosen), stage.put(places), 20,
                     stage.output<int32_t>("kept", forked_routes), stage.output<int32_t>("sent", forked_routes)},
                    {{bytes(question), bytes(exchange->question), sizeof exchange->question}},
                    &exchange->slip};
    constexpr int all = forked_routes * parcel_width;
    const CopyRows copy{forked_routes, sizeof exchange->question, bytes(exchange->answers),
                        bytes(stage.state("answers", Floats(all), all)), fork.division.sent};
    stage.after_run([pinned, exchange](Batching, Result& result) {
        if (is_raised(exchange->broken)) result.faults.emplace_back("the device did not see the host's flag");
        if (!is_raised(exchange->done)) result.faults.emplace_back("the host did not see the device's flag");
    });

    // The second round replays the recording, and would find the first one's answers in any cache that kept them.
    return [=, &device](Slice) {
        for (const int round : {1, 2}) {
            exchange->slip.posted = exchange->slip.answered = exchange->done = 0;
            device.upload(question, Random(round).normals(parcel_width).data(), sizeof exchange->question);
            const std::jthread other_owner([=](const std::stop_token& stop) { exchange->answer(stop); });
            device.replay(0, [&] {
                device.fork(fork);
                device.await({&exchange->slip.answered, &exchange->broken, 5'000'000'000, exchange->clock});
                device.copy_rows(copy);
                device.raise({&exchange->done, exchange->clock + 2});
            });
            device.wait();
        }
    };
}

Call set_up_accept(Stage& stage, int kept) {
    constexpr int verified = 6, block = 5;
    std::vector<Row> rows;
    std::vector<int32_t> drawn;
    for (int row = 0; row < verified; ++row) {
        rows.push_back({10 + row, 126 + row, 126, 126 + verified, nullptr, nullptr});
        drawn.push_back(row + 1 == kept ? 99 : 11 + row);
    }
    auto* out = reinterpret_cast<Row*>(stage.output<int32_t>("rows", block * sizeof(Row) / sizeof(int32_t)));
    const Accept op{{stage.put(rows), verified, 132},  stage.put(drawn), 7, block, out,
                    stage.output<int32_t>("anchor", 1)};
    return [op, &stage](Slice) { stage.device.accept(op); };
}

Call set_up_move(Stage& stage, TensorType type) {
    Random random(1);
    const Weights weights = random_weights(random, type, 512, 32, 2);
    Matrix arriving = stage.put_matrix(weights, Use::Experts);
    Matrix held = arriving;
    std::byte* room = stage.put(std::vector(weights.bytes.size(), poison));
    arriving.data = stage.put(weights.bytes);
    held.data = room;
    auto* out = reinterpret_cast<std::byte*>(stage.output<uint8_t>("bytes", int(weights.bytes.size())));
    return [=, &stage](Slice) {
        stage.device.arrange(arriving, room);
        stage.device.restore(held, out);
    };
}

}  // namespace

Case handover_case() { return {"fork, await, copy_rows and raise, in a recording", 1, set_up_handover}; }

Case accept_case(int kept) {
    return {fmt::format("accept, {} rows kept", kept), 1, [=](Stage& stage) { return set_up_accept(stage, kept); }};
}

Case move_case(TensorType type) {
    return {fmt::format("arrange and restore, {}", gguf::size_of(type).name), 1,
            [=](Stage& stage) { return set_up_move(stage, type); }};
}

}  // namespace tandem::selftest
