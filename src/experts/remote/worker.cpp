#include "experts/remote/worker.h"

#include <algorithm>

#include "base/format.h"

namespace tandem::experts::remote {
namespace {

// A Tandem that is idle says nothing, and one that has gone shows in the link's own failure.
constexpr milliseconds idle_patience = std::chrono::hours(24 * 365 * 10);
constexpr milliseconds between_reports{200};

}  // namespace

class Worker::Session {
public:
    Session(Worker& worker, Link& link)
        : worker_(worker), settings_(worker.settings_), link_(link), wire_(link), workload_(settings_.workload) {}

    ~Session() {
        const std::lock_guard lock(worker_.client_mutex_);
        if (number_ == worker_.sessions_) worker_.client_.reset();
    }
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    void run() {
        try {
            greet();
            // A Tandem that only plans leaves here.
            Body first = wire_.receive(sizeof(Load) + expert_count(), idle_patience);
            stage_ = Stage::Serving;
            load(first);
            for (const size_t most_bytes = most_work_bytes();;) {
                Body body = wire_.receive(most_bytes, idle_patience);
                body.kind == Kind::Exchange ? exchange(body) : work(body);
            }
        } catch (const std::exception& error) {
            if (stage_ != Stage::Greeted)
                settings_.log(fmt::format("{}: {}",
                                          stage_ == Stage::Greeting ? "a connection is refused" : "the work has ended",
                                          error.what()));
            wire_.refuse(error.what());
        }
    }

private:
    enum class Stage { Greeting, Greeted, Serving };

    void greet() {
        const auto other = wire_.receive<Hello>();
        if (const std::string difference = difference_from(other); !difference.empty()) fail("{}", difference);
        const Hello own = make_hello();
        wire_.send(own);
        const auto greeting = wire_.receive<Greeting>();
        if (!are_equal(greeting.proof, proof_of(settings_.key, "main", other, own)))
            fail("the two sides have different keys");
        if (greeting.rows < 1 || greeting.rows > most_worker_rows || greeting.routes < 1 ||
            greeting.routes > uint32_t(workload_.routes))
            fail("batches of {} rows with {} routes are out of range", greeting.rows, greeting.routes);
        workload_.rows = int(greeting.rows);
        workload_.routes = int(greeting.routes);
        wire_.send(Welcome{proof_of(settings_.key, "worker", other, own), settings_.model, room(), settings_.read_rate,
                           Text<64>(settings_.device)});
        stage_ = Stage::Greeted;
    }

    [[nodiscard]] uint64_t room() const {
        const ops::Backend& backend = *settings_.backend;
        const LocalOwner::Needs fixed =
            LocalOwner::needs(workload_, {.name = "", .experts = HotSets(workload_.layers.size())}, false, backend);
        const uint64_t taken = backend.is_host() ? fixed.host : fixed.device;
        return std::min(settings_.memory - std::min(settings_.memory, taken), settings_.expert_memory);
    }

    [[nodiscard]] size_t expert_count() const {
        size_t count = 0;
        for (const ExpertLayer& layer : workload_.layers) count += layer.experts();
        return count;
    }

    [[nodiscard]] size_t most_work_bytes() const {
        size_t bytes = sizeof(Work) + sizeof(Exchange) + sizeof(int32_t) * workload_.rows * workload_.routes;
        for (const std::span<std::byte> plane : owner().channel().input.planes(workload_.rows)) bytes += plane.size();
        return bytes;
    }

    [[nodiscard]] LocalOwner& owner() const { return *worker_.owner_; }

    // A side that was cut off may come back before its old connection is known to be dead, and then replaces it.
    void take_owner(const Digest& client) {
        {
            const std::lock_guard lock(worker_.client_mutex_);
            if (worker_.client_.value_or(client) != client) fail("the worker is busy for another Tandem");
            worker_.client_ = client;
            number_ = ++worker_.sessions_;
        }
        link_.stops = [&sessions = worker_.sessions_, number = *number_, stops = link_.stops] {
            return stops() || sessions != number;
        };
        holds_owner_ = std::unique_lock(worker_.owner_mutex_);
    }

    [[nodiscard]] HotSets read_experts(Body& body) const {
        HotSets experts;
        for (const ExpertLayer& layer : workload_.layers) {
            std::vector<std::byte> owned(layer.experts());
            body.read(owned);
            experts.emplace_back();
            for (int expert = 0; expert < layer.experts(); ++expert)
                if (owned[expert] != std::byte{}) experts.back().push_back(expert);
        }
        body.expect_end();
        return experts;
    }

    void load(Body& body) {
        const auto head = body.head<Load>();
        const HotSets experts = read_experts(body);
        const uint64_t bytes = bytes_of(experts, workload_.expert_bytes());
        if (head.input_forms != workload_.input_forms(*settings_.backend))
            fail("the two sides quantise activations differently");
        if (bytes > room()) fail("{} of experts do not fit the worker's {}", format_bytes(bytes), format_bytes(room()));
        take_owner(head.client);
        if (!worker_.owner_ || owner().workload().rows != workload_.rows ||
            owner().workload().routes != workload_.routes || owner().store().held() != experts)
            load_anew(experts);
        wire_.send(Ready{worker_.rates_});
        settings_.log(fmt::format("serving {} of experts", format_bytes(bytes)));
    }

    void load_anew(const HotSets& experts) {
        worker_.owner_.reset();
        auto owner = std::make_unique<LocalOwner>(
            workload_, Share{.name = "", .backend = settings_.backend, .experts = experts}, false);
        owner->load([this, last = std::chrono::steady_clock::now()](uint64_t done, uint64_t total) mutable {
            if (std::chrono::steady_clock::now() - last < between_reports) return;
            last = std::chrono::steady_clock::now();
            wire_.send(Loading{done, total});
        });
        worker_.rates_ = owner->costs().rates.value_or(OwnerRates{});
        worker_.owner_ = std::move(owner);
    }

    [[nodiscard]] bool holds(uint32_t layer, uint32_t expert) const {
        return owner().store().table(int(layer)).present()[expert] != nullptr;
    }

    void check_expert(uint32_t layer, uint32_t expert, bool is_held) const {
        if (layer >= workload_.layers.size() || expert >= uint32_t(workload_.layers[layer].experts()))
            fail("there is no expert {} in layer {}", expert, layer);
        if (holds(layer, expert) != is_held)
            fail("the worker {} expert {} of layer {}", is_held ? "does not own" : "already owns", expert, layer);
    }

    void exchange(Body& body) {
        const auto [layer, released, acquired] = body.head<Exchange>();
        body.expect_end();
        check_expert(layer, released, true);
        check_expert(layer, acquired, false);
        owner().replace(int(layer), int(released), int(acquired));
    }

    void work(Body& body) {
        const auto [layer, rows] = body.head<Work>();
        if (layer >= workload_.layers.size() || rows < 1 || rows > uint32_t(workload_.rows))
            fail("{} rows of layer {} are out of range", rows, layer);
        const Channel& channel = owner().channel();
        const std::span routes(channel.sent, size_t(rows) * workload_.routes);
        body.read(std::as_writable_bytes(routes));
        for (const int32_t expert : routes)
            if (expert != ops::no_expert) check_expert(layer, uint32_t(expert), true);
        for (const std::span<std::byte> plane : channel.input.planes(int(rows))) body.read(plane);
        body.expect_end();

        const auto start = std::chrono::steady_clock::now();
        owner().serve_batch(int(layer), int(rows), int(rows));
        wire_.begin(Result{uint64_t(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count())});
        const size_t width = workload_.width();
        for (size_t route = 0; route < routes.size(); ++route)
            if (routes[route] != ops::no_expert)
                wire_.add(std::as_bytes(std::span(channel.outputs + route * width, width)));
        wire_.send();
    }

    Worker& worker_;
    const Settings& settings_;
    Link& link_;
    Wire wire_;
    Workload workload_;
    Stage stage_ = Stage::Greeting;
    std::optional<uint64_t> number_;
    std::unique_lock<std::mutex> holds_owner_;
};

void Worker::serve(Link& link) { Session(*this, link).run(); }

}  // namespace tandem::experts::remote
