// One HTTP request at a time, through a libcurl that is loaded on first use.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tandem::hub {

// Another try may succeed.
struct NetworkError : RunError {
    using RunError::RunError;
};

struct HttpResponse {
    long status = 0;
    std::map<std::string, std::string> headers;  // by their names in lower case
    std::string redirect;                        // an absolute URL, or empty

    // Empty if absent.
    [[nodiscard]] std::string header(const std::string& name) const;
};

// Takes the body of a successful response, piece by piece. It may throw.
using BodySink = std::function<void(const HttpResponse&, std::string_view)>;

class HttpClient {
public:
    // Fails if libcurl is not installed.
    HttpClient();

    // A GET, or without a sink a HEAD. It follows no redirect, so the caller decides who sees which headers.
    HttpResponse send(const std::string& url, const std::vector<std::string>& headers, const BodySink& sink);

private:
    std::unique_ptr<void, void (*)(void*)> handle_;
};

// The scheme, host and port, as written.
std::string_view origin_of(std::string_view url);

// For the path of a URL. Slashes stay.
std::string percent_encode(std::string_view path);

}  // namespace tandem::hub
