// HTTP as the rest of the server sees it, without the library that speaks it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tandem::server {

inline std::string lower_case(std::string_view text) {
    std::string lowered(text);
    for (char& letter : lowered)
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    return lowered;
}

// The header names of a request are in lower case.
using Headers = std::map<std::string, std::string, std::less<>>;

struct HttpRequest {
    std::string method{};
    std::string path{};  // without the query
    Headers headers{};
    std::string body{};

    // Returns an empty value if the header is absent.
    [[nodiscard]] std::string_view header(std::string_view name) const {
        const auto found = headers.find(name);
        return found == headers.end() ? std::string_view() : found->second;
    }
};

// Base URLs come with /v1 and without, so a path may have it once, twice or not at all.
inline std::string_view without_version(std::string_view path) {
    while (path.starts_with("/v1/") && path != "/v1/") path.remove_prefix(3);
    return path;
}

struct HttpResponse {
    int status = 200;
    std::string body{};
    std::string_view type = "application/json";
    Headers headers{};
};

constexpr size_t max_header_bytes = 32 << 10;
constexpr size_t max_unsent_bytes = 16 << 20;  // of a stream
constexpr double min_body_rate = 16 << 10;     // in bytes a second
constexpr double idle_seconds = 120;           // between two requests

struct Limits {
    uint64_t body = 32 << 20;
    int connections = 256;
    double timeout = 30;   // seconds for a whole header, and for any pause in sending a body or reading an answer
    double heartbeat = 5;  // seconds of silence in a stream
};

// Receives a connection's events until its response is complete.
class Watcher {
public:
    virtual ~Watcher() = default;

    virtual void on_silence() = 0;
    virtual void on_disconnect() = 0;
    // The watcher must end its response now.
    virtual void on_shutdown() = 0;
};

// Sends one client its response, which is one `respond` or a stream. Output for a client that has left is dropped.
class Channel {
public:
    virtual ~Channel() = default;

    // Runs the task on the network thread. This is the only method that other threads may call.
    virtual void post(std::function<void()> task) = 0;
    // Runs slow work on another thread, unless the client has left by then. The work waits only behind that of
    // requests with a body of about the same size.
    virtual void offload(std::function<void()> work) = 0;
    virtual void watch(std::shared_ptr<Watcher> watcher) = 0;

    virtual void respond(HttpResponse response) = 0;
    virtual void open_stream() = 0;
    virtual void send(std::string_view events) = 0;
    virtual void end_stream(bool then_close) = 0;
};

// These methods run on the network thread, so every connection waits while they do.
class Site {
public:
    virtual ~Site() = default;

    // These two see a request before its body is read. A response from `screen` is final.
    [[nodiscard]] virtual Headers headers_for(const HttpRequest& request) = 0;
    [[nodiscard]] virtual std::optional<HttpResponse> screen(const HttpRequest& request) = 0;
    virtual void handle(HttpRequest request, const std::shared_ptr<Channel>& channel) = 0;
    // Words a refusal by the transport. The request is empty if its header could not be read.
    [[nodiscard]] virtual HttpResponse refusal(const HttpRequest& request, int status, const std::string& message) = 0;
};

}  // namespace tandem::server
