#include "experts/remote/connection.h"

namespace tandem::experts::remote {

Connection::Connection(Settings settings) : settings_(std::move(settings)) {
    reopen([] { return false; });
}

void Connection::close() {
    wire_.reset();
    link_.reset();
}

Wire& Connection::wire() {
    if (!wire_) fail("the connection is closed");
    return *wire_;
}

void Connection::reopen(const std::function<bool()>& stops) {
    close();
    link_ = settings_.connect();
    link_->stops = stops;
    Wire& wire = wire_.emplace(*link_);
    const Hello own = make_hello();
    wire.send(own);
    const auto other = wire.receive<Hello>();
    if (const std::string difference = difference_from(other); !difference.empty()) fail("{}", difference);

    wire.send(
        Greeting{proof_of(settings_.key, "main", own, other), uint32_t(settings_.rows), uint32_t(settings_.routes)});
    welcome_ = wire.receive<Welcome>();
    if (!are_equal(welcome_.proof, proof_of(settings_.key, "worker", own, other)))
        fail("it does not have the same key");
    if (welcome_.model != settings_.model)
        fail("it has another model: the digest of its file starts with {}, and ours with {}",
             hexadecimal(welcome_.model).substr(0, 12), hexadecimal(settings_.model).substr(0, 12));
    if (!(welcome_.read_rate > 0 && welcome_.read_rate < 1e15)) fail("it reports an impossible speed");
}

}  // namespace tandem::experts::remote
