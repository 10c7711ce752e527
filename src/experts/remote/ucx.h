// Links over UCX, which picks TCP or RDMA as the two machines allow. The library is loaded by the first use.
#pragma once

#include <memory>
#include <string>

#include "experts/remote/link.h"

namespace tandem::experts::remote {

struct Address {
    static constexpr std::string_view scheme = "ucx://";
    // Refuses anything but ucx://HOST:PORT, with an IPv6 address in brackets.
    static Address parse(std::string_view text);

    std::string host;
    int port = 0;

    [[nodiscard]] std::string text() const;
};

// The link's first call tells whether the other side is there.
std::unique_ptr<Link> connect(const Address& address);

class Listener {
public:
    // Port 0 takes a free one. Refuses an address that cannot be listened on.
    explicit Listener(const Address& address);
    ~Listener();

    [[nodiscard]] const Address& address() const;
    [[nodiscard]] bool is_on_loopback() const;
    // Gives null if nobody connects in that time.
    [[nodiscard]] std::unique_ptr<Link> accept(milliseconds patience);

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace tandem::experts::remote
