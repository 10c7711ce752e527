// The HTTP server, as a library.
//
//     engine::Engine engine(file, {.sequences = 0, .pool_tokens = 0});
//     server::Server server(engine, {.port = 0});  // listens, and answers 503
//     engine.load();
//     server.run();                                // until another thread calls `stop`
#pragma once

#include <memory>

#include "server/options.h"

namespace tandem::server {

class Server {
public:
    // Refuses bad options and a port that is taken. The engine need not be loaded yet, and must outlive the server.
    Server(engine::Engine& engine, const Options& options);
    ~Server();
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;

    [[nodiscard]] int port() const;
    [[nodiscard]] std::string url() const;
    [[nodiscard]] bool on_loopback() const;

    // Call this once, on the thread that loaded the engine. On return the port is closed and the cache is saved.
    void run();
    // Any thread may call this. New requests get 503, and those in progress have `drain_seconds` to end. A second call
    // ends them at once.
    void stop();

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace tandem::server
