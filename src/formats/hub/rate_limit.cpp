#include "formats/hub/rate_limit.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <thread>

#include "base/format.h"

namespace tandem::hub {
namespace {

constexpr int max_waits = 5;
constexpr int64_t max_wait_seconds = 600;

// A number too large for the type stays a very long wait.
std::optional<int64_t> whole_seconds(std::string_view text) {
    if (text.empty() || text.find_first_not_of("0123456789") != std::string_view::npos) return std::nullopt;
    int64_t seconds = std::numeric_limits<int64_t>::max();
    std::from_chars(text.begin(), text.end(), seconds);
    return seconds;
}

// Retry-After holds seconds or a date. A date counts from the response's own, because our clock may be wrong.
std::optional<int64_t> retry_after(const HttpResponse& response) {
    const std::string value = response.header("retry-after");
    if (const std::optional<int64_t> seconds = whole_seconds(value)) return seconds;
    const std::optional<std::time_t> date = parse_http_date(value);
    if (!date) return std::nullopt;
    return *date - parse_http_date(response.header("date")).value_or(std::time(nullptr));
}

// Reads a parameter of one item of a header such as `"api";r=0;t=55`, which has no spaces.
std::optional<int64_t> quota_parameter(std::string_view quota, std::string_view start) {
    const size_t at = quota.find(start);
    if (at == std::string_view::npos) return std::nullopt;
    quota.remove_prefix(at + start.size());
    return whole_seconds(quota.substr(0, quota.find(';')));
}

// RateLimit lists quotas, each with the requests that remain (r) and the seconds until it is renewed (t).
std::optional<int64_t> quota_renewal(const HttpResponse& response) {
    std::string quotas = response.header("ratelimit");
    std::erase(quotas, ' ');
    std::optional<int64_t> latest;
    for (size_t begin = 0, end = 0; begin < quotas.size(); begin = end + 1) {
        end = std::min(quotas.find(',', begin), quotas.size());
        const std::string_view quota = std::string_view(quotas).substr(begin, end - begin);
        if (quota_parameter(quota, ";r=") == 0) latest = std::max(latest, quota_parameter(quota, ";t="));
    }
    return latest;
}

}  // namespace

void wait_out_rate_limit(const HttpResponse& response, int earlier_waits, const Reporter& reporter) {
    if (earlier_waits == max_waits)
        fail("the hub still limits the rate of requests after {} waits; run this again later", max_waits);
    const std::optional<int64_t> asked = std::max(retry_after(response), quota_renewal(response));
    const int64_t seconds = std::max<int64_t>(asked.value_or(1 << earlier_waits), 1);
    if (seconds > max_wait_seconds)
        fail(
            "the hub limits the rate of requests, and asks for a wait of {} s, which is more than {} s; run this again "
            "later",
            seconds, max_wait_seconds);
    reporter.note(fmt::format("the hub limits the rate of requests; waiting {} s", seconds));
    wait_seconds(seconds, reporter);
}

void wait_seconds(int64_t seconds, const Reporter& reporter) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
    while (std::chrono::steady_clock::now() < end) {
        reporter.poll();
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

}  // namespace tandem::hub
