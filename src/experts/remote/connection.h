// The main side of a worker's connection, up to the point where the worker has been checked.
#pragma once

#include "experts/remote/protocol.h"

namespace tandem::experts::remote {

class Connection {
public:
    struct Settings {
        std::function<std::unique_ptr<Link>()> connect;
        std::string key;
        Digest model;
        int rows, routes;  // the most in a batch, and for each row
    };

    // Fails unless the other side is a worker of this release, with the same key and model.
    explicit Connection(Settings settings);
    // Closes the link and does the same again.
    void reopen(const std::function<bool()>& stops);
    void close();

    [[nodiscard]] const Welcome& worker() const { return welcome_; }
    // It tells this side from others that know the key.
    [[nodiscard]] const Digest& client() const { return client_; }
    // Fails after `close`.
    [[nodiscard]] Wire& wire();
    [[nodiscard]] Link& link() { return *link_; }

private:
    Settings settings_;
    Digest client_ = random_digest();
    std::unique_ptr<Link> link_;
    std::optional<Wire> wire_;
    Welcome welcome_;
};

}  // namespace tandem::experts::remote
