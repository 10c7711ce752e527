// Maps paths to their handlers, and applies the access checks first.
#pragma once

#include "server/gate.h"
#include "server/service.h"
#include "server/transport.h"

namespace tandem::server {

class Router final : public Site {
public:
    Router(Service& service, const Transport& transport);

    Headers headers_for(const HttpRequest& request) override;
    std::optional<HttpResponse> screen(const HttpRequest& request) override;
    void handle(HttpRequest request, const std::shared_ptr<Channel>& channel) override;
    HttpResponse refusal(const HttpRequest& request, int status, const std::string& message) override;

private:
    enum class Needs { Nothing, Key, KeyAndModel };
    using Handler = std::function<void(HttpRequest, const std::shared_ptr<Channel>&)>;

    struct Route {
        std::string_view methods;  // as in the header Allow
        Needs needs;
        Handler handler;
    };

    void add_page(const char* path, Needs needs, std::function<HttpResponse()> make);
    [[nodiscard]] const Route* find(std::string_view path) const;

    Service& service_;
    Gate gate_;
    std::map<std::string_view, Route> routes_;
};

}  // namespace tandem::server
