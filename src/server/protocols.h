// Each protocol turns a body into the one request, and gives the writer of its reply. They refuse a bad field by name.
#pragma once

#include "server/reply.h"
#include "server/request.h"

namespace tandem::server {

struct Translation {
    Request request;
    std::unique_ptr<ReplyWriter> writer;  // it refers to the model, and not to the body
};

using Translator = Translation (*)(const text::Json& body, const ServedModel& model);

Translation translate_chat(const text::Json& body, const ServedModel& model);
Translation translate_completion(const text::Json& body, const ServedModel& model);
Translation translate_response(const text::Json& body, const ServedModel& model);
Translation translate_message(const text::Json& body, const ServedModel& model);

}  // namespace tandem::server
