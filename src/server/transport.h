// Sockets, HTTP/1.1 and its limits. One thread does all input and output, and worker threads do the slow work.
#pragma once

#include "server/http.h"

namespace tandem::server {

struct Traffic {
    int connections = 0;
    std::map<int, uint64_t> responses{};  // by status
};

class Transport {
public:
    using Log = std::function<void(std::string_view)>;

    // Binds the port, and refuses one that cannot be had.
    Transport(const std::string& host, int port, const Limits& limits, Log log);
    ~Transport();
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;

    [[nodiscard]] int port() const;
    [[nodiscard]] std::string url() const;
    [[nodiscard]] bool on_loopback() const;

    // The site must live until `finish` has returned.
    void start(Site& site);
    // Any thread may call this. The responses that are still open after so many seconds get `on_shutdown`.
    void interrupt_after(double seconds);
    // Interrupts the open responses, gives the last bytes two seconds to leave, and joins the threads.
    void finish();

    // Only the network thread may call this.
    [[nodiscard]] Traffic traffic() const;

private:
    class Network;
    class Connection;
    std::unique_ptr<Network> network_;
};

}  // namespace tandem::server
