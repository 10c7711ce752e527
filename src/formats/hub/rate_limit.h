// What a client does when the hub answers with status 429.
#pragma once

#include "base/http.h"
#include "base/reporter.h"

namespace tandem::hub {

// Waits for as long as the response asks. `earlier_waits` counts those of the same request. Fails at once if there have
// been too many, or if the wait would be too long.
void wait_out_rate_limit(const HttpResponse& response, int earlier_waits, const Reporter& reporter);

// Sleeps, and lets the reporter cancel.
void wait_seconds(int64_t seconds, const Reporter& reporter);

}  // namespace tandem::hub
