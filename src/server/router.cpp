#include "server/router.h"

#include "base/format.h"
#include "server/exchange.h"
#include "server/page.h"
#include "server/reports.h"
#include "server/token_routes.h"

namespace tandem::server {
namespace {

constexpr const char* one_model = "/v1/models/";
constexpr const char* content_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

HttpResponse health(const Service& service) {
    const std::string_view state = state_of(service);
    return {state == "ok" ? 200 : 503, JsonObject().add("status", state).text()};
}

HttpResponse model_list(const ServedModel& model, int64_t started) {
    const JsonObject list = JsonObject()
                                .add("object", "list")
                                .add("data", std::vector{model_json(model, started)})
                                .add("has_more", false)
                                .add("first_id", model.id)
                                .add("last_id", model.id);
    return {.body = list.text()};
}

}  // namespace

Router::Router(Service& service, const Transport& transport)
    : service_(service), gate_(service.options, transport.on_loopback()) {
    const auto add_asset = [&](const char* path, std::string_view type, std::string_view text) {
        add_page(path, Needs::Nothing, [=] {
            return HttpResponse{200, std::string(text), type, {{"Content-Security-Policy", content_policy}}};
        });
    };
    add_asset("/", "text/html; charset=utf-8", page_html);
    add_asset("/page.css", "text/css; charset=utf-8", page_css);
    add_asset("/page.js", "text/javascript; charset=utf-8", page_js);

    add_page("/health", Needs::Nothing, [&] { return health(service); });
    add_page("/status", Needs::Key, [&] { return HttpResponse{.body = status_json(service).text()}; });
    add_page("/metrics", Needs::Key, [&] {
        return HttpResponse{200, metrics_text(service, transport.traffic()),
                            "text/plain; version=0.0.4; charset=utf-8"};
    });
    const int64_t started = unix_time();
    add_page("/v1/models", Needs::KeyAndModel, [&, started] { return model_list(service.model, started); });
    add_page(one_model, Needs::KeyAndModel,
             [&, started] { return HttpResponse{.body = model_json(service.model, started).text()}; });

    const auto add_protocol = [&](const char* path, Translator translate) {
        routes_[path] = {"POST", Needs::KeyAndModel, std::bind_front(start_exchange, std::ref(service), translate)};
    };
    add_protocol("/v1/chat/completions", translate_chat);
    add_protocol("/v1/completions", translate_completion);
    add_protocol("/v1/responses", translate_response);
    add_protocol("/v1/messages", translate_message);

    const auto add_token_query = [&](const char* path, TokenQuery query) {
        routes_[path] = {"POST", Needs::Key, std::bind_front(start_token_query, std::cref(service), query)};
    };
    add_token_query("/v1/messages/count_tokens", count_tokens);
    add_token_query("/tokenize", tokenize);
    add_token_query("/detokenize", detokenize);
    add_page("/tokenizer_info", Needs::Key, [&] { return HttpResponse{.body = tokenizer_info(service.model).text()}; });
}

void Router::add_page(const char* path, Needs needs, std::function<HttpResponse()> make) {
    const auto handler = [make = std::move(make)](const HttpRequest&, const std::shared_ptr<Channel>& channel) {
        channel->respond(make());
    };
    routes_[path] = {"GET", needs, handler};
}

const Router::Route* Router::find(std::string_view path) const {
    if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
    const auto found = routes_.find(path.starts_with(one_model) ? one_model : path);
    return found == routes_.end() ? nullptr : &found->second;
}

Headers Router::headers_for(const HttpRequest& request) {
    Headers headers = gate_.cors_headers(request);
    headers["Cache-Control"] = "no-store";
    headers["X-Content-Type-Options"] = "nosniff";
    return headers;
}

std::optional<HttpResponse> Router::screen(const HttpRequest& request) {
    try {
        gate_.check_host(request);
        gate_.check_origin(request);
        const Route* route = find(request.path);
        if (route == nullptr) throw ApiError(404, "there is no path " + printable(request.path), "not_found");
        if (request.method == "OPTIONS" && gate_.allows_origin(request.header("origin"))) return HttpResponse{204};
        if ((request.method == "HEAD" ? "GET" : request.method) != route->method) {
            HttpResponse response = refusal(request, 405, fmt::format("this path takes {}", route->method));
            response.headers["Allow"] = route->method == "GET" ? "GET, HEAD" : route->method;
            return response;
        }
        if (route->needs != Needs::Nothing) gate_.check_key(request);
        if (route->needs == Needs::KeyAndModel && service_.draining) throw shutting_down();
        if (route->needs == Needs::KeyAndModel && service_.scheduler.load() == nullptr)
            throw ApiError(503, "the model is loading", "loading");
        return std::nullopt;
    } catch (const ApiError& error) {
        return refuse_request(service_, request, error);
    }
}

void Router::handle(HttpRequest request, const std::shared_ptr<Channel>& channel) {
    const Route* route = find(request.path);
    route->handler(std::move(request), channel);
}

HttpResponse Router::refusal(const HttpRequest& request, int status, const std::string& message) {
    return refuse_request(service_, request, {status, message});
}

}  // namespace tandem::server
