// The routes that need only the tokenizer, and so never wait for the engine.
#pragma once

#include "base/json_writer.h"
#include "server/service.h"

namespace tandem::server {

using TokenQuery = JsonObject (*)(const JsonField& body, const ServedModel& model);

// Computes the response on a worker thread.
void start_token_query(const Service& service, TokenQuery query, HttpRequest request,
                       const std::shared_ptr<Channel>& channel);

// /v1/messages/count_tokens
JsonObject count_tokens(const JsonField& body, const ServedModel& model);

// /tokenize, /detokenize and /tokenizer_info, in vLLM's form. lm-evaluation-harness needs them to score choices.
JsonObject tokenize(const JsonField& body, const ServedModel& model);
JsonObject detokenize(const JsonField& body, const ServedModel& model);
JsonObject tokenizer_info(const ServedModel& model);

}  // namespace tandem::server
