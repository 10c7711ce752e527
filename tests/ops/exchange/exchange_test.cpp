// What a second owner needs of a back end: dispatches, flags, copies, and experts that can leave again.
#include <gmock/gmock.h>

#include <thread>

#include "device/cpu/pages.h"
#include "formats/quant/types.h"
#include "ops/exchange/host/exchange.h"
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;
using testing::Each;
using testing::ElementsAreArray;

// Host memory that the device can reach.
struct Meeting {
    DispatchMessage message;
    uint32_t broken;
    uint64_t clock[2];
    alignas(16) int32_t payload[3][4];
};

struct MeetingPlace {
    explicit MeetingPlace(Backend& device) : pinned(device.pin({pages.get(), device::cpu::huge_page_bytes})) {}

    Memory pages = device::cpu::allocate_pages(device::cpu::huge_page_bytes);
    std::shared_ptr<void> pinned;
    Meeting& meeting = *reinterpret_cast<Meeting*>(pages.get());
};

template <class T>
std::vector<T> read_back(Backend& device, const T* from, size_t count) {
    std::vector<T> values(count);
    device.download(values.data(), from, count * sizeof(T));
    return values;
}

TEST_P(Operation, DispatchKeepsHeldRoutesUpToTheQuotaAndSendsTheRest) {
    struct Shape {
        int routes, held_experts, quota;
    };
    for (const auto [routes, held_experts, quota] :
         {Shape{6, 10, 6}, {6, 0, 6}, {48, 5, 48}, {64, 10, 37}, {64, 7, 3}, {33, 10, 0}}) {
        SCOPED_TRACE(fmt::format("{} routes, {} held, quota {}", routes, held_experts, quota));
        Stage stage(device(), 1, 0);
        Random random(routes);
        std::vector<const std::byte*> places(10);
        std::fill_n(places.begin(), held_experts, &poison);
        std::vector<int32_t> chosen, kept, sent;
        for (int route = 0, taken = 0; route < routes; ++route) {
            const int expert = chosen.emplace_back(random.below(10));
            const bool keeps = expert < held_experts && taken++ < quota;
            kept.push_back(keeps ? expert : no_expert);
            sent.push_back(keeps ? no_expert : expert);
        }
        const MeetingPlace place(device());
        Meeting& meeting = place.meeting;
        const std::vector<int32_t> payload{1, 2, 3, 4}, blank(routes, 77);
        const Dispatch dispatch{
            {routes, stage.put(chosen), stage.put(places), quota, stage.put(blank), stage.put(blank)},
            {{stage.put_bytes(payload.data(), 16), reinterpret_cast<std::byte*>(meeting.payload), 16}},
            &meeting.message};
        device().run(dispatch);

        EXPECT_EQ(read_back(device(), dispatch.division.kept, routes), kept);
        EXPECT_EQ(read_back(device(), dispatch.division.sent, routes), sent);
        EXPECT_THAT(std::span(meeting.message.sent, routes), ElementsAreArray(sent));
        EXPECT_THAT(std::span(meeting.message.chosen, routes), ElementsAreArray(chosen));
        EXPECT_TRUE(is_raised(meeting.message.posted));
        // With nothing sent, main has nobody to wait for.
        EXPECT_EQ(is_raised(meeting.message.answered), kept == chosen);
        EXPECT_THAT(meeting.payload[0], ElementsAreArray(kept == chosen ? std::vector<int32_t>(4) : payload));
    }
}

TEST_P(Operation, DispatchKeepsEveryRouteToTheFirstExpertsThatItLacks) {
    constexpr int experts = 140, held_experts = 28, quota = 3;
    for (const int routes : {1, 6, 30, 33, 64, 385, max_dispatched_routes}) {
        for (const int one_in : {1, 3}) {
            SCOPED_TRACE(fmt::format("{} routes, fetching one in {}", routes, one_in));
            Stage stage(device(), 1, 0);
            Random random(routes);
            std::vector<const std::byte*> places(experts);
            std::fill_n(places.begin(), held_experts, &poison);
            FetchQuota fetch_quota;
            for (int lacking = 0; lacking <= routes; ++lacking)
                fetch_quota.by_lacking[lacking] = uint8_t(std::min(lacking / one_in, max_fetched));
            std::vector<int32_t> chosen, fetched, kept, sent;
            for (int route = 0; route < routes; ++route)
                if (const int expert =
                        chosen.emplace_back(route >= 380 && routes == 385 ? no_expert : random.below(experts));
                    expert >= held_experts && std::ranges::count(fetched, expert) == 0)
                    fetched.push_back(expert);
            fetched.resize(fetch_quota.by_lacking[fetched.size()]);
            fetched.resize(max_fetched, no_expert);
            for (int taken = 0; const int expert : chosen) {
                const bool keeps =
                    expert >= 0 && expert < held_experts ? taken++ < quota : std::ranges::count(fetched, expert) > 0;
                kept.push_back(keeps ? expert : no_expert);
                sent.push_back(keeps ? no_expert : expert);
            }
            const MeetingPlace place(device());
            const std::vector<int32_t> blank(max_dispatched_routes, 77);
            const Dispatch dispatch{{routes, stage.put(chosen), stage.put(places), quota, stage.put(blank),
                                     stage.put(blank), fetch_quota, stage.put(blank)},
                                    {},
                                    &place.meeting.message};
            device().run(dispatch);

            EXPECT_EQ(read_back(device(), dispatch.division.fetched, max_fetched), fetched);
            EXPECT_EQ(read_back(device(), dispatch.division.kept, routes), kept);
            EXPECT_THAT(std::span(place.meeting.message.sent, routes), ElementsAreArray(sent));
            EXPECT_EQ(is_raised(place.meeting.message.answered), kept == chosen);
        }
    }
}

TEST_P(Operation, DispatchKeepsThePrefetchedExpertBesideTheFetchQuota) {
    constexpr int32_t none = no_expert;
    using Ids = std::vector<int32_t>;
    struct Wanted {
        int32_t prefetched;
        Ids fetched, sent;
    };
    // Main holds expert 0, and fetches one expert only if it lacks exactly two or four.
    const Ids chosen{3, 0, 5, 7, 5, none};
    for (const auto& [prefetched, fetched, sent] : {Wanted{5, {5, 3, none}, {none, none, none, 7, none, none}},
                                                    {3, {3, 5, none}, {none, none, none, 7, none, none}},
                                                    {4, {none, none, none}, {3, none, 5, 7, 5, none}},
                                                    {none, {none, none, none}, {3, none, 5, 7, 5, none}}}) {
        SCOPED_TRACE(fmt::format("expert {} is prefetched", prefetched));
        Stage stage(device(), 1, 0);
        std::vector<const std::byte*> places(8);
        places[0] = &poison;
        const MeetingPlace place(device());
        const Ids blank(max_fetched, 77);
        Dispatch dispatch{{6,
                           stage.put(chosen),
                           stage.put(places),
                           6,
                           stage.put(blank),
                           stage.put(blank),
                           {{0, 0, 1, 0, 1}},
                           stage.put(blank)},
                          {},
                          &place.meeting.message};
        dispatch.division.prefetched = stage.put(Ids{prefetched});
        device().run(dispatch);

        Ids kept;
        for (size_t route = 0; route < chosen.size(); ++route)
            kept.push_back(sent[route] == none ? chosen[route] : none);
        EXPECT_EQ(read_back(device(), dispatch.division.fetched, 3), fetched);
        EXPECT_EQ(read_back(device(), dispatch.division.kept, 6), kept);
        EXPECT_THAT(std::span(place.meeting.message.sent, 6), ElementsAreArray(sent));
        EXPECT_EQ(place.meeting.message.prefetched, prefetched);
    }
}

TEST_P(Operation, PrefetchTakesTheBestRankedExpertThatMainLacks) {
    constexpr int experts = 4, bytes = 256 * sizeof(float), used = 8;
    const MeetingPlace place(device());
    auto* sources = reinterpret_cast<const std::byte**>(place.pages.get());
    std::byte* first = place.pages.get() + bytes;
    for (ptrdiff_t expert = 0; expert < experts; ++expert) {
        sources[expert] = first + expert * bytes;
        std::fill_n(first + expert * bytes, bytes, std::byte(expert));
    }
    const auto prefetch = [&](const std::vector<int32_t>& predicted) {
        Stage stage(device(), 1, 0);
        const std::vector<const std::byte*> held{&poison, nullptr, nullptr, nullptr};
        PrefetchExpert op{{},
                          int(predicted.size()) / used,
                          used,
                          stage.put(predicted),
                          stage.put(held),
                          stage.put(std::vector<int32_t>{77})};
        for (PrefetchExpert::Part& part : op.parts)
            part = {{first, gguf::TensorType::F32, 256, 1, experts, "", sources},
                    stage.put(std::vector(bytes, poison))};
        device().run(op);
        device().wait();
        const int32_t expert = read_back(device(), op.expert, 1)[0];
        for (const PrefetchExpert::Part& part : op.parts)
            EXPECT_THAT(read_back(device(), part.raw, bytes), Each(expert == no_expert ? poison : std::byte(expert)));
        return expert;
    };
    for (const size_t rows : {3, max_dispatched_routes / used}) {
        std::vector<int32_t> predicted(rows * used, 0);
        std::fill_n(predicted.begin(), used, no_expert);
        EXPECT_EQ(prefetch(predicted), no_expert);
        predicted.back() = 1;
        EXPECT_EQ(prefetch(predicted), 1);
        predicted[used + 7] = 2;
        EXPECT_EQ(prefetch(predicted), 2);
        predicted[(rows - 1) * used + 6] = 3;
        EXPECT_EQ(prefetch(predicted), 3);
    }
}

TEST_P(Operation, AwaitSeesWhatWasWrittenBeforeTheFlag) {
    Stage stage(device(), 1, 0);
    const MeetingPlace place(device());
    Meeting& meeting = place.meeting;
    int32_t* received = stage.put(std::vector<int32_t>(12, 9));
    const CopyRows copy{3, 16, reinterpret_cast<std::byte*>(meeting.payload), reinterpret_cast<std::byte*>(received),
                        stage.put(std::vector<int32_t>{4, no_expert, 0})};
    for (const int32_t value : {5, 6}) {
        meeting.message.posted = meeting.message.answered = 0;
        const std::jthread other_owner([&] {
            while (!is_raised(meeting.message.posted)) std::this_thread::yield();
            for (auto& row : meeting.payload) std::ranges::fill(row, value);
            raise_flag(meeting.message.answered);
        });
        device().run(Raise{&meeting.message.posted, meeting.clock});
        device().run(Await{&meeting.message.answered, &meeting.broken, 60'000'000'000, meeting.clock});
        device().run(copy);
        const std::vector<int32_t> got = read_back(device(), received, 12);
        EXPECT_THAT(std::span(got).first(4), Each(value));
        EXPECT_THAT(std::span(got).subspan(4, 4), Each(9));
        EXPECT_THAT(std::span(got).last(4), Each(value));
        EXPECT_FALSE(is_raised(meeting.broken));
    }
}

TEST_P(Operation, AwaitGivesUp) {
    const MeetingPlace place(device());
    Meeting& meeting = place.meeting;
    // The second wait would last an hour, but finds that the first gave up.
    for (const uint64_t patience : {1'000'000ULL, 3'600'000'000'000ULL}) {
        const Await await{&meeting.message.answered, &meeting.broken, patience, meeting.clock};
        if (device().captures_graphs()) {
            device().run(await);
            device().wait();
        } else {
            EXPECT_THROW(device().run(await), AbandonedWait);
        }
        EXPECT_TRUE(is_raised(meeting.broken));
    }
}

TEST_P(Operation, ExpertsArriveAsIfLoadedAndLeaveAsInTheFile) {
    for (const TensorType type : quant::AllTypes::ids) {
        SCOPED_TRACE(gguf::size_of(type).name);
        Stage stage(device(), 1, 0);
        Random random(1);
        Weights weights = random_weights(random, type, 768, 48, 3);
        for (std::byte& byte : weights.bytes) byte = std::byte(random.bits());
        const size_t size = weights.bytes.size();
        const Matrix loaded = stage.put_matrix(weights, Use::Experts);
        const std::vector<std::byte> blank(size, poison);
        std::byte *raw = stage.put(blank), *arranged = stage.put(blank), *restored = stage.put(blank);
        device().wait();

        const std::unique_ptr<Copier> copier = device().open_copier();
        copier->copy(raw, weights.bytes.data(), size);
        copier->wait();
        Matrix arriving = loaded;
        arriving.data = raw;
        device().arrange(arriving, arranged);
        EXPECT_TRUE(read_back(device(), arranged, size) == read_back(device(), loaded.data, size));
        device().restore(loaded, restored);
        EXPECT_TRUE(read_back(device(), restored, size) == weights.bytes);
    }
}

}  // namespace
}  // namespace tandem::test
