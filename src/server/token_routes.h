// The routes that need only the tokenizer, and so never wait for the engine.
#pragma once

#include "server/service.h"

namespace tandem::server {

using TokenQuery = text::JsonObject (*)(const text::JsonField& body, const ServedModel& model);

// Answers on a worker.
void start_token_query(const Service& service, TokenQuery query, HttpRequest request,
                       const std::shared_ptr<Channel>& channel);

// /v1/messages/count_tokens
text::JsonObject count_tokens(const text::JsonField& body, const ServedModel& model);

// /tokenize, /detokenize and /tokenizer_info, in vLLM's form. lm-evaluation-harness needs them to score choices.
text::JsonObject tokenize(const text::JsonField& body, const ServedModel& model);
text::JsonObject detokenize(const text::JsonField& body, const ServedModel& model);
text::JsonObject tokenizer_info(const ServedModel& model);

}  // namespace tandem::server
