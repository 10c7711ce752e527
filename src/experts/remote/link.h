// A reliable stream of bytes between two machines.
#pragma once

#include <chrono>
#include <functional>
#include <span>

namespace tandem::experts::remote {

using std::chrono::milliseconds;

// One thread at a time may use it. Each call fails with a RunError if the link breaks, if it takes longer than
// `patience`, or once `stops` returns true. The link is of no use after that.
class Link {
public:
    virtual ~Link() = default;

    virtual void send(std::span<const std::byte> bytes, milliseconds patience) = 0;
    virtual void receive(std::span<std::byte> bytes, milliseconds patience) = 0;

    std::function<bool()> stops = [] { return false; };
};

}  // namespace tandem::experts::remote
