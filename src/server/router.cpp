#include "server/router.h"

#include "base/format.h"
#include "server/exchange.h"
#include "server/page.h"
#include "server/reports.h"
#include "server/token_routes.h"

namespace tandem::server {
namespace {

constexpr const char* one_model = "/models/";
constexpr const char* one_response = "/responses/";
constexpr const char* content_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types markdown";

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

HttpResponse stored_response(Service& service, const HttpRequest& request) {
    const std::string_view id = without_version(request.path).substr(std::string_view(one_response).size());
    const auto entry = service.responses.find(id);
    if (!entry || entry->id != id)
        return refuse_request(service, request, {404, "that response is not stored here", "not_found"});
    if (request.method != "DELETE") return {.body = entry->response};
    service.responses.remove(id);
    return {.body = JsonObject().add("id", id).add("object", "response").add("deleted", true).text()};
}

bool is_among(std::string_view method, std::string_view list) {
    return fmt::format(" {},", list).find(fmt::format(" {},", method)) != std::string::npos;
}

}  // namespace

Router::Router(Service& service, const Transport& transport)
    : service_(service), gate_(service.options, transport.on_loopback()) {
    for (const PageFile& file : page_files())
        add_page(file.path, Needs::Nothing, [&file] {
            return HttpResponse{200, std::string(file.text), file.type, {{"Content-Security-Policy", content_policy}}};
        });

    add_page("/health", Needs::Nothing, [&] { return health(service); });
    add_page("/status", Needs::Key, [&] { return HttpResponse{.body = status_json(service).text()}; });
    add_page("/props", Needs::Key, [&] { return HttpResponse{.body = props_json(service).text()}; });
    add_page("/metrics", Needs::Key, [&] {
        return HttpResponse{200, metrics_text(service, transport.traffic()),
                            "text/plain; version=0.0.4; charset=utf-8"};
    });
    const int64_t started = unix_time();
    add_page("/models", Needs::KeyAndModel, [&, started] { return model_list(service.model, started); });
    add_page(one_model, Needs::KeyAndModel,
             [&, started] { return HttpResponse{.body = model_json(service.model, started).text()}; });

    const auto add_protocol = [&](const char* path, const Translator& translate) {
        routes_[path] = {"POST", Needs::KeyAndModel, std::bind_front(start_exchange, std::ref(service), translate)};
    };
    add_protocol("/chat/completions", translate_chat);
    add_protocol("/completions", translate_completion);
    add_protocol("/responses", std::bind_front(translate_response, std::ref(service.responses)));
    add_protocol("/infill", translate_infill);
    add_protocol("/messages", translate_message);

    routes_[one_response] = {"GET, HEAD, DELETE", Needs::Key,
                             [&](const HttpRequest& request, const std::shared_ptr<Channel>& channel) {
                                 channel->respond(stored_response(service, request));
                             }};
    for (const char* path : {"/embeddings", "/embedding", "/rerank"})
        routes_[path] = {
            "POST", Needs::Key, [&](const HttpRequest& request, const std::shared_ptr<Channel>& channel) {
                channel->respond(refuse_request(service, request,
                                                {400,
                                                 "this is no embedding model: it only generates text, so give the "
                                                 "client another server for embeddings and reranking",
                                                 "not_an_embedding_model"}));
            }};

    const auto add_token_query = [&](const char* path, TokenQuery query) {
        routes_[path] = {"POST", Needs::Key, std::bind_front(start_token_query, std::cref(service), query)};
    };
    add_token_query("/messages/count_tokens", count_tokens);
    add_token_query("/tokenize", tokenize);
    add_token_query("/detokenize", detokenize);
    add_page("/tokenizer_info", Needs::Key, [&] { return HttpResponse{.body = tokenizer_info(service.model).text()}; });
}

void Router::add_page(const char* path, Needs needs, std::function<HttpResponse()> make) {
    const auto handler = [make = std::move(make)](const HttpRequest&, const std::shared_ptr<Channel>& channel) {
        channel->respond(make());
    };
    routes_[path] = {"GET, HEAD", needs, handler};
}

const Router::Route* Router::find(std::string_view path) const {
    if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
    path = without_version(path);
    for (const char* prefix : {one_model, one_response})
        if (path.starts_with(prefix)) path = prefix;
    const auto found = routes_.find(path);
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
        if (!is_among(request.method, route->methods)) {
            HttpResponse response = refusal(request, 405, fmt::format("this path takes {}", route->methods));
            response.headers["Allow"] = route->methods;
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
