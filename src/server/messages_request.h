// The part of a Messages request that decides the prompt.
#pragma once

#include "server/request.h"

namespace tandem::server {

text::Conversation read_messages_request(const JsonField& root, text::Thinking defaults);

}  // namespace tandem::server
