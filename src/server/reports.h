// What the server says about itself.
#pragma once

#include "server/service.h"
#include "server/transport.h"
#include "text/json_writer.h"

namespace tandem::server {

// "loading", "ok" or "draining".
std::string_view state_of(const Service& service);

// With the fields of both OpenAI's and Anthropic's lists.
text::JsonObject model_json(const ServedModel& model, int64_t started);
// For the page.
text::JsonObject status_json(const Service& service);
// In Prometheus' text format.
std::string metrics_text(const Service& service, const Traffic& traffic);

}  // namespace tandem::server
