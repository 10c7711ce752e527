#include "server/server.h"

#include <mutex>

#include "server/router.h"

namespace tandem::server {
namespace {

Service make_service(const engine::Engine& engine, const Options& options) {
    check(options);
    const engine::ModelFile& file = engine.file();
    const text::Tokenizer tokenizer = file.make_tokenizer();
    return {options,
            engine.plan(),
            {options.alias.value_or(file.title()), tokenizer, options.checkpoint.value_or(file.checkpoint()),
             engine.plan().context, options.defaults},
            grammar::GuideMaker(tokenizer)};
}

}  // namespace

struct Server::Parts {
    Parts(engine::Engine& served, const Options& options)
        : engine(served),
          service(make_service(served, options)),
          transport(options.host, options.port, options.limits, [this](std::string_view line) { service.log(line); }),
          router(service, transport) {
        transport.start(router);
    }

    ~Parts() { close(); }

    // The transport uses the scheduler, and the scheduler's jobs post to the transport, so this order matters.
    void close() {
        transport.finish();
        std::unique_lock lock(mutex);
        service.scheduler = nullptr;
        const std::unique_ptr<engine::Scheduler> saving = std::move(scheduler);
        lock.unlock();
    }

    engine::Engine& engine;
    Service service;
    Transport transport;
    Router router;
    std::mutex mutex;  // orders `stop` with the scheduler's start and end
    std::unique_ptr<engine::Scheduler> scheduler;
};

Server::Server(engine::Engine& engine, const Options& options) : parts_(std::make_unique<Parts>(engine, options)) {}

Server::~Server() = default;

int Server::port() const { return parts_->transport.port(); }

std::string Server::url() const { return parts_->transport.url(); }

bool Server::on_loopback() const { return parts_->transport.on_loopback(); }

void Server::run() {
    Service& service = parts_->service;
    try {
        auto scheduler = std::make_unique<engine::Scheduler>(parts_->engine, service.options.serving);
        {
            const std::lock_guard lock(parts_->mutex);
            if (service.draining) scheduler->drain();
            service.scheduler = scheduler.get();
            parts_->scheduler = std::move(scheduler);
        }
        service.log("ready at " + url());
        parts_->scheduler->run();
    } catch (...) {
        parts_->close();
        throw;
    }
    parts_->close();
}

void Server::stop() {
    const std::lock_guard lock(parts_->mutex);
    const bool again = parts_->service.draining.exchange(true);
    parts_->transport.interrupt_after(again ? 0 : parts_->service.options.drain_seconds);
    if (parts_->scheduler) parts_->scheduler->drain();
}

}  // namespace tandem::server
