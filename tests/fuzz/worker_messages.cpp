// What a worker is sent. The input's first byte says how: 0 as raw bytes from a stranger, and otherwise as messages
// with right checksums from a Tandem that has the key. Each of those is a kind, a size of two bytes, and its body.
#include <deque>

#include "experts/remote/worker.h"
#include "fuzz/targets.h"
#include "models/model.h"
#include "models/registry.h"
#include "models/synthetic/synthetic.h"
#include "ops/backends/devices/devices.h"

namespace tandem::fuzz {
namespace {

namespace remote = experts::remote;

constexpr const char* worker_key = "sixteen letters or more";
constexpr uint32_t worker_rows = 2, worker_routes = 2, worker_experts = 8;

// One side of a link on one thread. When it has nothing to read, it lets the other side speak.
struct QueueLink final : remote::Link {
    void send(std::span<const std::byte> bytes, std::chrono::milliseconds /*patience*/) override {
        other->arrived.insert(other->arrived.end(), bytes.begin(), bytes.end());
    }
    void receive(std::span<std::byte> bytes, std::chrono::milliseconds /*patience*/) override {
        while (arrived.size() < bytes.size())
            if (!other_speaks()) fail("the script has ended");
        std::copy_n(arrived.begin(), bytes.size(), bytes.begin());
        arrived.erase(arrived.begin(), arrived.begin() + std::ssize(bytes));
    }

    QueueLink* other = nullptr;
    std::deque<std::byte> arrived;
    std::function<bool()> other_speaks = [] { return false; };
};

struct WorkerModel {
    gguf::Container file =
        models::make_synthetic({.preset = "granite-tiny", .layers = 1, .expert_count = worker_experts});
    std::unique_ptr<models::Architecture> architecture = models::open_architecture(file, {});
    experts::Workload workload = models::workload_of(*architecture, {});
    std::shared_ptr<ops::Backend> backend = ops::open_device("cpu", 1);
};

const WorkerModel& worker_model() {
    static const WorkerModel model;
    return model;
}

void send_scripted(remote::Wire& wire, std::string_view& script) {
    const size_t size = uint8_t(script[1]) + 256 * size_t(uint8_t(script[2]));
    const std::string_view body = script.substr(3, size);
    wire.begin(remote::Kind(uint8_t(script[0])));
    wire.add(std::as_bytes(std::span(body)));
    wire.send();
    script.remove_prefix(3 + body.size());
}

bool run_worker(std::string_view input) {
    if (input.empty()) return false;
    const WorkerModel& model = worker_model();
    std::string last_line;
    remote::Worker worker({.workload = model.workload,
                           .backend = model.backend,
                           .model = {},
                           .key = worker_key,
                           .device = "cpu",
                           .memory = 1 << 28,
                           .read_rate = 1e9,
                           .log = [&](std::string_view line) { last_line = line; }});
    QueueLink of_worker, of_main;
    of_worker.other = &of_main;
    of_main.other = &of_worker;
    remote::Wire wire(of_main);
    const remote::Hello hello = remote::make_hello();
    std::string_view script = input.substr(1);
    if (input[0] == 0) {
        of_main.send(std::as_bytes(std::span(script)), {});
    } else {
        wire.send(hello);
        of_worker.other_speaks = [&, greeted = false]() mutable {
            if (!std::exchange(greeted, true)) {
                const Digest proof = proof_of(worker_key, "main", hello, wire.receive<remote::Hello>());
                wire.send(remote::Greeting{proof, worker_rows, worker_routes});
                return true;
            }
            if (script.size() < 3) return false;
            send_scripted(wire, script);
            return true;
        };
    }
    worker.serve(of_worker);
    require(last_line.find_first_of("\r\n\x1b") == std::string::npos, "the log has plain lines");
    require(input[0] != 0 || last_line.starts_with("a connection is refused"), "a stranger is refused");
    return last_line.ends_with("the script has ended");
}

template <class Head>
std::string scripted(const Head& head, const std::string& rest = "") {
    const size_t size = sizeof head + rest.size();
    return std::string{char(Head::kind), char(size), char(size >> 8)} +
           std::string(reinterpret_cast<const char*>(&head), sizeof head) + rest;
}

std::vector<std::string> worker_seeds() {
    const WorkerModel& model = worker_model();
    const unsigned forms = model.workload.input_forms(*model.backend);
    std::vector<std::byte> memory(1 << 20);
    ops::Arena arena(memory.data());
    const std::array<int32_t, worker_routes> routes{2, ops::no_expert};
    std::string work(reinterpret_cast<const char*>(routes.data()), sizeof routes);
    for (const std::span<std::byte> plane : arena.take_activations(1, model.workload.width(), forms).planes(1))
        work.append(plane.size(), '\x11');
    const std::string load = "\x01" + scripted(remote::Load{{}, forms}, {0, 1, 1, 0, 0, 0, 0, 1});
    return {load + scripted(remote::Work{0, 1}, work),
            load + scripted(remote::Exchange{0, 1, 5}) + scripted(remote::Exchange{0, 5, 0}),
            {0, 'T', 'N', 'D', 'M', 1}};
}

}  // namespace

const Target worker_messages{"worker", run_worker, worker_seeds};

}  // namespace tandem::fuzz
