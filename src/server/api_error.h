// A refusal or a failure, and its wording in OpenAI's and Anthropic's protocols.
#pragma once

#include <stdexcept>
#include <string>

#include "base/json_writer.h"
#include "server/http.h"

namespace tandem::server {

enum class Dialect { OpenAi, Anthropic };

// Decides by the path, or by the header that Anthropic's clients send.
Dialect dialect_of(const HttpRequest& request);

struct ApiError : std::runtime_error {
    ApiError(int http_status, const std::string& message, std::optional<std::string> error_code = {})
        : runtime_error(message), status(http_status), code(std::move(error_code)) {}

    int status;
    std::optional<std::string> code;
    std::optional<std::string> field;
};

// Converts the exception that is being handled: 400 for bad input, and 500 for anything unforeseen.
ApiError current_error();
// If the count is not `exact`, the prompt has at least that many tokens.
ApiError context_overflow(Dialect dialect, size_t tokens, int context, bool exact = true);
ApiError shutting_down();

JsonObject error_json(Dialect dialect, const ApiError& error);
HttpResponse error_response(Dialect dialect, const ApiError& error);

// Words the error for the log. The message of a 400 may quote a prompt, so it is left out unless `quotes_prompts`.
std::string describe(const ApiError& error, bool quotes_prompts);

}  // namespace tandem::server
