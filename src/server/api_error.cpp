#include "server/api_error.h"

#include "base/error.h"
#include "base/format.h"

namespace tandem::server {
namespace {

const char* error_type(Dialect dialect, int status) {
    const bool anthropic = dialect == Dialect::Anthropic;
    switch (status) {
        case 401: return "authentication_error";
        case 403: return "permission_error";
        case 404: return "not_found_error";
        case 413: return anthropic ? "request_too_large" : "invalid_request_error";
        case 429: return "rate_limit_error";
        case 500: return anthropic ? "api_error" : "server_error";
        case 503: return anthropic ? "overloaded_error" : "server_error";
        default: return "invalid_request_error";
    }
}

// A refusal of a field starts with its path, as in "messages[2].role must be".
std::optional<std::string> field_named_in(std::string_view message) {
    const size_t end = message.find_first_not_of("abcdefghijklmnopqrstuvwxyz_.[]0123456789");
    if (end == 0 || end == std::string_view::npos) return std::nullopt;
    for (const char* verb : {" must ", " is ", " has "})
        if (message.substr(end).starts_with(verb)) return std::string(message.substr(0, end));
    return std::nullopt;
}

}  // namespace

Dialect dialect_of(const HttpRequest& request) {
    if (without_version(request.path).starts_with("/messages")) return Dialect::Anthropic;
    return request.header("anthropic-version").empty() ? Dialect::OpenAi : Dialect::Anthropic;
}

ApiError current_error() {
    try {
        throw;
    } catch (const ApiError& error) {
        return error;
    } catch (const InputError& error) {
        ApiError refusal(400, error.what());
        refusal.field = field_named_in(error.what());
        return refusal;
    } catch (const std::bad_alloc&) {
        return {500, "out of memory"};
    } catch (const std::exception& error) {
        return {500, error.what()};
    }
}

// Clients compact their history when they see these words.
ApiError context_overflow(Dialect dialect, size_t tokens, int context, bool exact) {
    const std::string message =
        dialect == Dialect::Anthropic
            ? fmt::format("prompt is too long: {} tokens > {} maximum", tokens, context)
            : fmt::format("This model's maximum context length is {} tokens, but the prompt has {}", context, tokens);
    return {400, exact ? message : message + " (counting stopped there)", "context_length_exceeded"};
}

ApiError shutting_down() { return {503, "the server is shutting down", "shutting_down"}; }

JsonObject error_json(Dialect dialect, const ApiError& error) {
    JsonObject details;
    details.add("type", error_type(dialect, error.status)).add("message", error.what());
    if (dialect == Dialect::Anthropic) return JsonObject().add("type", "error").add("error", details);
    return JsonObject().add("error", details.add("param", error.field).add("code", error.code));
}

HttpResponse error_response(Dialect dialect, const ApiError& error) {
    HttpResponse response{error.status, error_json(dialect, error).text()};
    if (error.status == 429 || error.status == 503) response.headers["Retry-After"] = "2";
    if (error.status == 401) response.headers["WWW-Authenticate"] = "Bearer";
    return response;
}

std::string describe(const ApiError& error, bool quotes_prompts) {
    if (error.status != 400 || error.code || quotes_prompts)
        return fmt::format("{} {}", error.status, printable(error.what(), 400));
    return error.field ? fmt::format("400 {} was refused", printable(*error.field)) : "400 the request was refused";
}

}  // namespace tandem::server
