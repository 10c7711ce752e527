// One request to the model, from its body to the last byte of its reply.
//
// A worker parses, tokenizes and compiles the guide. The engine's thread parses the tokens. All else, and all state of
// the exchange, belongs to the network's thread.
#pragma once

#include "server/protocols.h"
#include "server/service.h"

namespace tandem::server {

void start_exchange(Service& service, Translator translate, HttpRequest request, std::shared_ptr<Channel> channel);

// Logs it too.
HttpResponse refuse_request(const Service& service, const HttpRequest& request, const ApiError& error);

}  // namespace tandem::server
