// Workers give one owner's bytes, and a link that misbehaves never gives others. test_workers.py tries UCX itself.
#include <gmock/gmock.h>

#include "engine/local_worker.h"
#include "engine/owner_shapes.h"

namespace tandem::test::owners {
namespace {

using experts::remote::Kind;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr int widest_batch = ops::max_decode_rows;
// A message starts with four letters, its kind, its size and its checksum.
constexpr size_t kind_at = 4, size_at = 8, body_at = 24;

class Workers : public DeviceTest {
protected:
    static Outcome expected(const models::SyntheticOptions& model) {
        return Rig(model, ops::open_device(device(), 1), capacity).decoded(random_tokens(length));
    }
    static Outcome run(Rig& rig) { return in_every_way(rig, random_tokens(length), row_stride); }

    models::OtherOwners owners_of(const std::vector<LocalWorker*>& workers, int routes) {
        std::vector<experts::Share> shares;
        for (LocalWorker* worker : workers)
            shares.push_back({.name = "the worker", .worker = worker->connect(widest_batch, routes)});
        models::OtherOwners others = other_owners(shares, restless_split());
        others.assignment.log = [this](std::string_view line) { log.emplace_back(line); };
        others.assignment.standby = [](uint64_t /*bytes*/) {
            return experts::Share{.name = "disk",
                                  .backend = ops::open_device("cpu", 1),
                                  .holds = experts::Holds::Cache,
                                  .cache_bytes = 16 << 20};
        };
        return others;
    }

    // Changes the message of that kind with that number, counted from 1.
    static MemoryLink::Tamper once(Kind kind, int number, const MemoryLink::Tamper& change) {
        return [kind, change, left = std::make_shared<std::atomic<int>>(number)](std::vector<std::byte>& piece) {
            if (piece[kind_at] == std::byte(kind) && --*left == 0) change(piece);
        };
    }

    std::vector<std::string> log;
};

TEST_P(Workers, TwoGiveTheSameBytesWhileExpertsMove) {
    for (const auto& [model, routes] : {std::pair(many_experts, 6), {many_granite_experts, 8}}) {
        const Outcome want = expected(model);
        LocalWorker first(model, "cpu"), second(model, "cpu");
        Rig rig(model, ops::open_device(device(), 1), capacity, owners_of({&first, &second}, routes));
        for (int pass = 0; pass < 2; ++pass) EXPECT_TRUE(rig.identical(run(rig), want)) << model.preset;
        EXPECT_GT(rig.owners().swaps(), 0U);
        for (const OwnerReport& owner : rig.owners().reports()) EXPECT_GT(owner.round_trips, 0U);
        EXPECT_THAT(log, testing::IsEmpty());
    }
}

TEST_P(Workers, ABadMessageLosesTheWorkerUntilItIsBack) {
    const auto flips = [](auto& piece) { piece[body_at + 9] ^= std::byte{1}; };
    const auto inflates = [](auto& piece) { piece[size_at + 4] = std::byte{1}; };
    const auto garbles = [](auto& piece) { piece[0] = {}; };
    struct Case {
        Kind kind;
        int number;  // the first four are of prefill
        MemoryLink::Tamper change;
        const char* cause;
    };
    const Outcome want = expected(many_experts);
    for (const Case& fault :
         {Case{Kind::Result, 2, flips, "damaged"}, Case{Kind::Work, 6, flips, "damaged"},
          Case{Kind::Result, 7, inflates, "where at most"}, Case{Kind::Work, 3, garbles, "does not speak"}}) {
        SCOPED_TRACE(fault.cause);
        log.clear();
        LocalWorker worker(many_experts, "cpu");
        (fault.kind == Kind::Work ? worker.to_worker : worker.from_worker) =
            once(fault.kind, fault.number, fault.change);
        Rig rig(many_experts, ops::open_device(device(), 1), capacity, owners_of({&worker}, 6));
        worker.is_away = true;
        EXPECT_TRUE(rig.identical(run(rig), want));
        EXPECT_THAT(log, testing::ElementsAre(HasSubstr(fault.cause)));

        worker.is_away = false;
        while (rig.owners().reports()[0].lost) rig.decoded(random_tokens(1));
        const uint64_t routes_before = rig.owners().reports()[0].routes;
        EXPECT_TRUE(rig.identical(run(rig), want));
        EXPECT_GT(rig.owners().reports()[0].routes, routes_before);
        EXPECT_THAT(log.back(), HasSubstr("is back"));
    }
}

ON_EACH_DEVICE(Workers);

TEST(WorkerGreeting, RefusesAnotherKeyModelOrVersion) {
    LocalWorker worker(many_experts, "cpu");
    EXPECT_THAT([&] { worker.connect(8, 6, "another key of that length"); },
                ThrowsMessage<RunError>(HasSubstr("different keys")));
    EXPECT_THAT([&] { worker.connect(8, 6, LocalWorker::key, random_digest()); },
                ThrowsMessage<RunError>(HasSubstr("another model")));
    EXPECT_THAT([&] { worker.connect(8, 7); }, ThrowsMessage<RunError>(HasSubstr("out of range")));

    const auto link = worker.open_link();
    experts::remote::Wire wire(*link);
    experts::remote::Hello hello = experts::remote::make_hello();
    ++hello.version;
    wire.send(hello);
    EXPECT_THAT([&] { wire.receive<experts::remote::Hello>(); },
                ThrowsMessage<RunError>(HasSubstr("use the same release")));
    EXPECT_THAT(worker.log(), HasSubstr("a connection is refused: the two sides have different keys"));
}

TEST(WorkerGreeting, NeverSendsTheKeyAndCannotBeReplayed) {
    std::vector<std::vector<std::byte>> sent;
    std::string answered;
    LocalWorker worker(many_experts, "cpu");
    worker.to_worker = [&](auto& piece) { sent.push_back(piece); };
    worker.from_worker = [&](auto& piece) { answered.append(reinterpret_cast<char*>(piece.data()), piece.size()); };
    const auto connection = worker.connect(8, 6);
    const std::vector<std::vector<std::byte>> recorded = sent;
    std::string all = answered;
    for (const auto& piece : recorded) all.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    EXPECT_THAT(all, testing::Not(HasSubstr(LocalWorker::key)));

    const auto link = worker.open_link();
    for (const auto& piece : recorded) link->send(piece, {});
    experts::remote::Wire wire(*link);
    wire.receive<experts::remote::Hello>();
    EXPECT_THAT([&] { wire.receive<experts::remote::Welcome>(); },
                ThrowsMessage<RunError>(HasSubstr("different keys")));
}

TEST(WorkerGreeting, ABusyWorkerRefusesASecondTandem) {
    LocalWorker worker(many_experts, "cpu");
    const auto load = [&] {
        return Rig(many_experts, ops::open_device("cpu", 1), capacity,
                   other_owners({{.name = "it", .worker = worker.connect(widest_batch, 6)}}, restless_split()));
    };
    Rig first = load();
    EXPECT_THAT(load, ThrowsMessage<RunError>(HasSubstr("busy for another Tandem")));
    first.decoded(random_tokens(2));
    EXPECT_FALSE(first.owners().reports()[0].lost);
}

}  // namespace
}  // namespace tandem::test::owners
