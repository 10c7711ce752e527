// One request to the model, from its body to the last byte of its reply.
//
// A worker thread parses the body, tokenizes it and compiles the guide. The scheduler's thread parses the generated
// tokens. Everything else, and all state of the exchange, belongs to the network thread.
#pragma once

#include "server/protocols.h"
#include "server/service.h"

namespace tandem::server {

void start_exchange(Service& service, const Translator& translate, HttpRequest request,
                    std::shared_ptr<Channel> channel);

// Returns the error's response, and logs the error.
HttpResponse refuse_request(const Service& service, const HttpRequest& request, const ApiError& error);

}  // namespace tandem::server
