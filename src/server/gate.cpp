#include "server/gate.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include <algorithm>

#include "base/format.h"
#include "base/sha256.h"

namespace tandem::server {
namespace {

std::string without_port(std::string_view host) {
    const size_t colon = host.rfind(':');
    const bool has_port = colon != std::string_view::npos && !host.ends_with(']') &&
                          host.find_first_not_of("0123456789", colon + 1) == std::string_view::npos;
    return lower_case(has_port ? host.substr(0, colon) : host);
}

bool names_loopback(const std::string& name) {
    if (in_addr address{}; inet_pton(AF_INET, name.c_str(), &address) == 1) return ntohl(address.s_addr) >> 24 == 127;
    return name == "localhost" || name.ends_with(".localhost") || name == "[::1]";
}

// Digests have a fixed length, so the comparison's time does not reveal the key's length.
bool same_secret(std::string_view offered, std::string_view key) {
    const Digest left = Sha256().add(offered).finish(), right = Sha256().add(key).finish();
    return CRYPTO_memcmp(left.data(), right.data(), left.size()) == 0;
}

std::string_view bearer_token(std::string_view authorization) {
    constexpr std::string_view scheme = "bearer ";
    if (lower_case(authorization.substr(0, scheme.size())) != scheme) return {};
    return authorization.substr(std::min(authorization.find_first_not_of(' ', scheme.size()), authorization.size()));
}

}  // namespace

Gate::Gate(const Options& options, bool on_loopback) : access_(options.access), on_loopback_(on_loopback) {
    access_.hosts.push_back(options.host);
    for (std::string& host : access_.hosts) host = without_port(host);
    for (std::string& origin : access_.origins) {
        if (origin.ends_with('/')) origin.pop_back();
        origin = lower_case(origin);
    }
}

void Gate::check_host(const HttpRequest& request) const {
    // Browsers always send the header, so a request without it is not from a page.
    if (!on_loopback_ || !request.headers.contains("host")) return;
    const std::string name = without_port(request.header("host"));
    if (names_loopback(name) || std::ranges::count(access_.hosts, name) > 0) return;
    throw ApiError(403, fmt::format("the Host '{}' is not a name of loopback; see --allow-host", printable(name)),
                   "host_not_allowed");
}

bool Gate::allows_origin(std::string_view origin) const {
    const auto matches = [wanted = lower_case(origin)](const std::string& allowed) {
        return allowed == "*" || allowed == wanted;
    };
    return !origin.empty() && std::ranges::any_of(access_.origins, matches);
}

void Gate::check_origin(const HttpRequest& request) const {
    const std::string origin = lower_case(request.header("origin")), host = lower_case(request.header("host"));
    if (origin.empty() || origin == "http://" + host || origin == "https://" + host || allows_origin(origin)) return;
    throw ApiError(403, fmt::format("pages from '{}' may not call this server; see --cors", printable(origin)),
                   "origin_not_allowed");
}

void Gate::check_key(const HttpRequest& request) const {
    if (!access_.api_key) return;
    const bool as_bearer = same_secret(bearer_token(request.header("authorization")), *access_.api_key);
    const bool as_field = same_secret(request.header("x-api-key"), *access_.api_key);
    if (as_bearer || as_field) return;
    throw ApiError(401, "the API key is missing or wrong: send it as Authorization: Bearer or as x-api-key",
                   "invalid_api_key");
}

Headers Gate::cors_headers(const HttpRequest& request) const {
    const std::string_view origin = request.header("origin");
    if (!allows_origin(origin)) return {};
    Headers headers{{"Access-Control-Allow-Origin", std::string(origin)},
                    {"Access-Control-Expose-Headers", "Retry-After"},
                    {"Vary", "Origin"}};
    if (request.method == "OPTIONS") {
        headers["Access-Control-Allow-Methods"] = "GET, POST";
        headers["Access-Control-Allow-Headers"] = request.header("access-control-request-headers");
        headers["Access-Control-Max-Age"] = "600";
    }
    return headers;
}

}  // namespace tandem::server
