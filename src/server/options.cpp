#include "server/options.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"

namespace tandem::server {
namespace {

constexpr double day = 86400;

// The condition is negated so that a NaN is refused too.
void check_within(const char* name, double value, double low, double high) {
    if (!(value >= low && value <= high)) refuse("{} must be from {:g} to {:g}, not {:g}", name, low, high, value);
}

void check_access(const Access& access) {
    const auto visible = [](char letter) { return letter > ' ' && letter <= '~'; };
    if (access.api_key && (access.api_key->empty() || !std::ranges::all_of(*access.api_key, visible)))
        refuse("the API key must be one word of visible ASCII characters");
    for (const std::string& origin : access.origins) {
        const size_t scheme = origin.find("://");
        if (origin != "*" && (scheme == std::string::npos || origin.find('/', scheme + 3) < origin.size() - 1))
            refuse("--cors takes * or an origin such as https://example.com, not '{}'", printable(origin));
    }
}

}  // namespace

void check(const Options& options) {
    if (options.host.empty()) refuse("--host is empty; 0.0.0.0 listens on every interface");
    check_within("--port", options.port, 0, 65535);
    check_within("--max-connections", options.limits.connections, 1, 65536);
    check_within("--client-timeout", options.limits.timeout, 0.01, day);
    check_within("--heartbeat", options.limits.heartbeat, 0.01, day);
    check_within("--drain-timeout", options.drain_seconds, 0, day);
    const Defaults& defaults = options.defaults;
    if (defaults.thinking_rules.budget.value_or(0) < 0) refuse("--thinking-budget cannot be negative");
    engine::check(engine::Sampling{.temperature = defaults.temperature.value_or(1),
                                   .top_k = defaults.top_k,
                                   .top_p = defaults.top_p.value_or(1),
                                   .min_p = defaults.min_p});
    check_access(options.access);
    engine::check(options.serving);
}

}  // namespace tandem::server
