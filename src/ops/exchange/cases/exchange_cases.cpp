// What other owners need: dispatch and combine, and experts that move or are fetched.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "device/cpu/pages.h"
#include "ops/exchange/cases/cases.h"
#include "ops/exchange/host/exchange.h"

namespace tandem::selftest {
namespace {

using namespace ops;

constexpr int dispatched_routes = 96, padding_routes = 6, payload_width = 64;

// Host memory that the device can reach.
struct Exchange {
    DispatchMessage message;
    uint32_t broken, done;
    uint64_t clock[3];
    alignas(16) float question[payload_width], answers[dispatched_routes][payload_width];

    // The other owner's side.
    void answer(const std::stop_token& stop) {
        while (!is_raised(message.posted) && !stop.stop_requested()) std::this_thread::yield();
        for (int route = 0; route < dispatched_routes; ++route)
            for (int i = 0; i < payload_width; ++i)
                answers[route][i] = question[i] + float(message.sent[route] + 16 * message.predicted[route]);
        raise_flag(message.answered);
    }
};

// One huge page, which is released after it is unpinned.
Memory pinned_page(Backend& device) {
    const Memory page = device::cpu::allocate_pages(device::cpu::huge_page_bytes);
    return {std::make_shared<std::pair<Memory, std::shared_ptr<void>>>(
                page, device.pin({page.get(), device::cpu::huge_page_bytes})),
            page.get()};
}

Call set_up_dispatch(Stage& stage, bool of_several) {
    Backend& device = stage.device;
    const Memory pinned = pinned_page(device);
    auto* exchange = reinterpret_cast<Exchange*>(pinned.get());
    const auto bytes = [](auto* floats) { return reinterpret_cast<std::byte*>(floats); };

    Random random(1);
    std::vector<int32_t> chosen(dispatched_routes);
    for (int32_t& expert : chosen) expert = random.below(10);
    std::fill_n(chosen.rbegin(), padding_routes, no_expert);
    std::vector<const std::byte*> places(10);
    std::fill_n(places.begin(), 6, &poison);
    float* question = stage.put(Floats(payload_width));
    Dispatch dispatch{{dispatched_routes,
                       stage.put(chosen),
                       stage.put(places),
                       40,
                       stage.output<int32_t>("kept", dispatched_routes),
                       stage.output<int32_t>("sent", dispatched_routes),
                       {{0, 0, 1, 1, 2}},
                       stage.output<int32_t>("fetched", max_fetched)},
                      {{bytes(question), bytes(exchange->question), sizeof exchange->question}},
                      &exchange->message};
    if (of_several) {
        dispatch.division.owners = stage.put(std::vector<uint8_t>{0, 1, 2, 0, 1, 2, 1, 2, 1, 0});
        dispatch.division.owner = 1;
        dispatch.division.fetches_from = 2;
        std::ranges::reverse(chosen);
        dispatch.predicted = stage.put(chosen);
    }
    constexpr int all = dispatched_routes * payload_width;
    const CopyRows copy{dispatched_routes, sizeof exchange->question, bytes(exchange->answers),
                        bytes(stage.state("answers", Floats(all), all)), dispatch.division.sent};
    stage.after_run([pinned, exchange](Batching, Result& result) {
        if (is_raised(exchange->broken)) result.faults.emplace_back("the device did not see the host's flag");
        if (!is_raised(exchange->done)) result.faults.emplace_back("the host did not see the device's flag");
    });

    // The second round replays the graph, and would find the first one's answers in any cache that kept them.
    return [=, &device](Slice) {
        for (const int round : {1, 2}) {
            exchange->message.posted = exchange->message.answered = exchange->done = 0;
            device.upload(question, Random(round).normals(payload_width).data(), sizeof exchange->question);
            const std::jthread other_owner([=](const std::stop_token& stop) { exchange->answer(stop); });
            device.replay(0, [&] {
                device.run(dispatch);
                device.run(Await{&exchange->message.answered, &exchange->broken, 5'000'000'000, exchange->clock});
                device.run(copy);
                device.run(Raise{&exchange->done, exchange->clock + 2});
            });
            device.wait();
        }
    };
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

// Each part fetches the last and the first of three experts, into the first and the last of three slots.
Call set_up_fetch(Stage& stage, TensorType type, bool prefetches) {
    constexpr int count = 3;
    Random random(1);
    const Weights weights = random_weights(random, type, 512, 96, count);
    const size_t bytes = weights.bytes.size() / count;
    const Memory pinned = pinned_page(stage.device);
    auto* sources = reinterpret_cast<const std::byte**>(pinned.get());
    std::byte* first = pinned.get() + 96;  // inside a cache line, as in a mapped file
    std::ranges::copy(weights.bytes, first);
    for (int expert = 0; expert < count; ++expert) sources[expert] = first + expert * bytes;

    FetchExperts op{{}, count, stage.put(std::vector<int32_t>{2, no_expert, 0})};
    std::vector<std::byte*> restored;
    const std::vector<const std::byte*> held{nullptr, &poison, nullptr};
    for (FetchExperts::Part& part : op.parts) {
        const std::vector blank(weights.bytes.size(), poison);
        part = {{first, type, weights.inputs, weights.outputs, count, "", sources},
                stage.put(blank),
                stage.put(blank),
                stage.put(held),
                stage.put(std::vector<const std::byte*>(count))};
        restored.push_back(reinterpret_cast<std::byte*>(
            stage.output<uint8_t>(fmt::format("part {}", restored.size()), int(2 * bytes))));
    }
    PrefetchExpert prefetch{};
    if (prefetches) {
        const int32_t* predicted = stage.put(std::vector<int32_t>{1, 0, 2, no_expert});
        prefetch = {{}, 2, 2, predicted, op.parts[0].held, stage.output<int32_t>("prefetched", 1)};
        op.prefetched = prefetch.expert;
        // The fetch is misled about the prefetched expert, so that it would show if it read the host again.
        std::copy_n(sources, count, sources + count);
        sources[2] = sources[1];
        for (size_t part = 0; part < std::size(op.parts); ++part) {
            prefetch.parts[part] = {op.parts[part].source, op.parts[part].raw};
            prefetch.parts[part].source.places = sources + count;
        }
    }
    stage.after_run([pinned, op, bytes, &stage](Batching, Result& result) {
        for (const FetchExperts::Part& part : op.parts) {
            std::vector<const std::byte*> places(count);
            stage.device.download(places.data(), part.places, std::span(places).size_bytes());
            if (places != std::vector<const std::byte*>{part.ready + 2 * bytes, &poison, part.ready})
                result.faults.emplace_back("the table does not lead to the fetched experts");
        }
    });
    return [=, &stage](Slice) {
        if (prefetches) stage.device.run(prefetch);
        stage.device.run(op);
        for (size_t part = 0; part < restored.size(); ++part)
            for (const size_t taken : {0, 1})
                stage.device.restore({op.parts[part].ready + 2 * taken * bytes, type, weights.inputs, weights.outputs},
                                     restored[part] + taken * bytes);
    };
}

}  // namespace

Case fetch_case(TensorType type, bool prefetches) {
    return {fmt::format("{}fetch_experts, {}", prefetches ? "prefetch_expert and " : "", gguf::size_of(type).name), 1,
            [=](Stage& stage) { return set_up_fetch(stage, type, prefetches); }};
}

Case dispatch_case(bool of_several) {
    return {fmt::format("dispatch, await, copy_rows and raise, in a graph{}", of_several ? ", for one of three" : ""),
            1, [=](Stage& stage) { return set_up_dispatch(stage, of_several); }};
}

Case move_case(TensorType type) {
    return {fmt::format("arrange and restore, {}", gguf::size_of(type).name), 1,
            [=](Stage& stage) { return set_up_move(stage, type); }};
}

}  // namespace tandem::selftest
