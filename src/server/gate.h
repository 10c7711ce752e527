// Who may call: the API key, and the checks that keep other sites' pages away from a local server.
#pragma once

#include "server/api_error.h"
#include "server/options.h"

namespace tandem::server {

// The checks throw an ApiError.
class Gate {
public:
    Gate(const Options& options, bool on_loopback);

    // In DNS rebinding a page points its own name at 127.0.0.1 and so counts as same-origin. Only `Host` reveals that.
    void check_host(const HttpRequest& request) const;
    // A browser sends a plain POST to any site without asking first, so withholding CORS headers is not enough.
    void check_origin(const HttpRequest& request) const;
    void check_key(const HttpRequest& request) const;

    // Returns no headers unless the request's origin is allowed.
    [[nodiscard]] Headers cors_headers(const HttpRequest& request) const;
    [[nodiscard]] bool allows_origin(std::string_view origin) const;

private:
    Access access_;
    bool on_loopback_;
};

}  // namespace tandem::server
