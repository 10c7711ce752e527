// A worker in this process, behind links that are queues in memory. Tests may tamper with what passes.
#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <thread>

#include "engine/internals.h"
#include "experts/remote/connection.h"
#include "experts/remote/worker.h"
#include "models/synthetic/synthetic.h"

namespace tandem::test {

class MemoryLink final : public experts::remote::Link {
public:
    struct Wires {
        std::mutex mutex;
        std::condition_variable changed;
        std::array<std::deque<std::byte>, 2> towards;  // each side
        bool closed = false;
    };
    // Sees each piece that is sent, and may change it or throw.
    using Tamper = std::function<void(std::vector<std::byte>&)>;

    MemoryLink(std::shared_ptr<Wires> wires, int side, Tamper tamper)
        : wires_(std::move(wires)), side_(side), tamper_(std::move(tamper)) {}
    ~MemoryLink() override {
        const std::lock_guard lock(wires_->mutex);
        wires_->closed = true;
        wires_->changed.notify_all();
    }

    void send(std::span<const std::byte> bytes, std::chrono::milliseconds /*patience*/) override {
        std::vector<std::byte> piece(bytes.begin(), bytes.end());
        tamper_(piece);
        const std::lock_guard lock(wires_->mutex);
        std::ranges::copy(piece, std::back_inserter(wires_->towards[1 - side_]));
        wires_->changed.notify_all();
    }

    void receive(std::span<std::byte> bytes, std::chrono::milliseconds patience) override {
        constexpr std::chrono::milliseconds poll{10};
        std::unique_lock lock(wires_->mutex);
        std::deque<std::byte>& queue = wires_->towards[side_];
        for (; queue.size() < bytes.size(); patience -= poll) {
            if (wires_->closed || stops()) fail("the connection is closed");
            if (patience.count() <= 0) fail("it was silent");
            wires_->changed.wait_for(lock, poll);
        }
        std::copy_n(queue.begin(), bytes.size(), bytes.begin());
        queue.erase(queue.begin(), queue.begin() + std::ssize(bytes));
    }

private:
    std::shared_ptr<Wires> wires_;
    int side_;
    Tamper tamper_;
};

// It must outlive the connections that it gives.
class LocalWorker {
public:
    static constexpr const char* key = "sixteen letters or more";

    LocalWorker(const models::SyntheticOptions& model, const std::string& device)
        : file_(models::make_synthetic(model)),
          worker_({.workload = models::workload_of(*file_.contents().architecture, {}),
                   .backend = ops::open_device(device, 1),
                   .model = {},
                   .key = key,
                   .device = device,
                   .memory = uint64_t{1} << 30,
                   .read_rate = 1e9,
                   .log = [this](std::string_view line) {
                       const std::lock_guard lock(mutex_);
                       log_ += std::string(line) + "\n";
                   }}) {}

    std::unique_ptr<experts::remote::Link> open_link() {
        if (is_away) fail("nobody listens");
        const auto wires = std::make_shared<MemoryLink::Wires>();
        const std::lock_guard lock(mutex_);
        sessions_.emplace_back([this, wires] {
            MemoryLink link(wires, 1, [this](auto& piece) { from_worker(piece); });
            worker_.serve(link);
        });
        return std::make_unique<MemoryLink>(wires, 0, [this](auto& piece) { to_worker(piece); });
    }

    std::shared_ptr<experts::remote::Connection> connect(int rows, int routes, const std::string& with_key = key,
                                                         const Digest& model = {}) {
        return std::make_shared<experts::remote::Connection>(
            experts::remote::Connection::Settings{[this] { return open_link(); }, with_key, model, rows, routes});
    }

    [[nodiscard]] std::string log() {
        const std::lock_guard lock(mutex_);
        return log_;
    }

    MemoryLink::Tamper to_worker = [](auto&) {}, from_worker = [](auto&) {};
    std::atomic<bool> is_away = false;

private:
    engine::ModelFile file_;
    std::mutex mutex_;
    std::string log_;
    experts::remote::Worker worker_;
    std::list<std::jthread> sessions_;
};

}  // namespace tandem::test
