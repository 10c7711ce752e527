// Each protocol turns a body into the one request, and returns the writer of its reply. A refusal names the field.
#pragma once

#include "server/reply.h"
#include "server/request.h"
#include "server/response_store.h"

namespace tandem::server {

struct Translation {
    Request request;
    std::unique_ptr<ReplyWriter> writer;  // it refers to the model, and not to the body
};

using Translator = std::function<Translation(const Json& body, const ServedModel& model)>;

Translation translate_chat(const Json& body, const ServedModel& model);
Translation translate_completion(const Json& body, const ServedModel& model);
Translation translate_infill(const Json& body, const ServedModel& model);
Translation translate_response(ResponseStore& store, const Json& body, const ServedModel& model);
Translation translate_message(const Json& body, const ServedModel& model);

}  // namespace tandem::server
