// A blocking HTTP client. It loads libcurl on first use, so that other commands start without it.
#pragma once

#include <ctime>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tandem {

// A failure that may be temporary, so a retry can succeed.
struct NetworkError : RunError {
    using RunError::RunError;
};

struct HttpRequest {
    enum class Method { Head, Get, Post };

    Method method;
    std::string url;
    std::vector<std::string> headers{};  // each as "Name: value"
    std::string_view body{};
    long longest_silence = 60;  // in seconds, after which the request fails
    bool uses_proxy = true;     // as https_proxy and its like say
};

struct HttpResponse {
    long status = 0;
    std::map<std::string, std::string> headers;  // by their names in lower case
    std::string redirect;                        // an absolute URL, or empty
    std::string error_body;                      // the start of the body, unless the status is 2xx

    // Returns an empty string if the header is absent.
    [[nodiscard]] std::string header(const std::string& name) const;
};

// Takes the body of a successful response, piece by piece. It may throw.
using BodySink = std::function<void(const HttpResponse&, std::string_view)>;

class HttpClient {
public:
    // Fails if libcurl is not installed. `poll` is called at least once a second during a request, and may throw to
    // abandon it.
    explicit HttpClient(std::function<void()> poll = [] {});

    // Follows no redirect, so that the caller decides which host sees which headers.
    HttpResponse send(const HttpRequest& request, const BodySink& sink);

private:
    std::function<void()> poll_;
    std::unique_ptr<void, void (*)(void*)> handle_;
};

// Reads a date in any of HTTP's forms.
std::optional<std::time_t> parse_http_date(const std::string& text);

// Returns the scheme, host and port, as written.
std::string_view origin_of(std::string_view url);

// Escapes the path of a URL, except its slashes.
std::string percent_encode(std::string_view path);

}  // namespace tandem
