// What the server says about itself.
#pragma once

#include "base/json_writer.h"
#include "server/service.h"
#include "server/transport.h"

namespace tandem::server {

// Returns "loading", "ok" or "draining".
std::string_view state_of(const Service& service);

// The object has the fields of both OpenAI's and Anthropic's model lists.
JsonObject model_json(const ServedModel& model, int64_t started);
// Returns the body of /status, which the page polls.
// The part of llama.cpp's /props that its clients read.
JsonObject props_json(const Service& service);
JsonObject status_json(const Service& service);
// Returns the body of /metrics, in Prometheus' text format.
std::string metrics_text(const Service& service, const Traffic& traffic);

}  // namespace tandem::server
