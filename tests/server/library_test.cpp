// The server inside another program.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <future>

#include "server/server.h"
#include "support/refusal.h"

namespace tandem::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// Returns the whole response, or "" if nobody listens.
std::string fetch(int port, std::string_view method_and_path, std::string_view body = "") {
    const int peer = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in address{AF_INET, htons(uint16_t(port)), {htonl(INADDR_LOOPBACK)}, {}};
    const std::string request =
        fmt::format("{} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{}", method_and_path, body.size(), body);
    std::string response;
    if (connect(peer, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
        write(peer, request.data(), request.size()) == std::ssize(request)) {
        std::array<char, 4096> piece{};
        for (ssize_t size = 0; (size = read(peer, piece.data(), piece.size())) > 0;)
            response.append(piece.data(), size);
    }
    close(peer);
    return response;
}

class ServerLibrary : public testing::Test {
protected:
    engine::Engine engine_{engine::ModelFile("mini"), {.device = "cpu", .threads = 1}};
};

TEST_F(ServerLibrary, Answers503WhileLoadingThenServesUntilStopped) {
    std::promise<void> ready;
    Options options{.port = 0};
    options.serving.log = [&](std::string_view line) {
        if (line.starts_with("ready")) ready.set_value();
    };
    Server server(engine_, options);
    const std::string request = R"({"prompt": "a", "max_tokens": 2, "ignore_eos": true})";
    EXPECT_THAT(fetch(server.port(), "GET /health"), AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("loading")));
    EXPECT_THAT(fetch(server.port(), "POST /v1/completions", request),
                AllOf(StartsWith("HTTP/1.1 503"), HasSubstr("Retry-After")));
    EXPECT_THAT(fetch(server.port(), "GET /"), StartsWith("HTTP/1.1 200"));

    engine_.load();
    auto answers = std::async(std::launch::async, [&] {
        ready.get_future().wait();
        std::pair both(fetch(server.port(), "GET /health"), fetch(server.port(), "POST /v1/completions", request));
        server.stop();
        return both;
    });
    server.run();
    const auto [health, completion] = answers.get();
    EXPECT_THAT(health, StartsWith("HTTP/1.1 200"));
    EXPECT_THAT(completion, HasSubstr(R"("completion_tokens": 2)"));
    EXPECT_EQ(fetch(server.port(), "GET /health"), "");
}

TEST_F(ServerLibrary, AStopBeforeTheRunEndsItAtOnce) {
    Server server(engine_, {.port = 0});
    server.stop();
    engine_.load();
    server.run();
    EXPECT_EQ(fetch(server.port(), "GET /health"), "");
}

TEST_F(ServerLibrary, OneThatNeverRanGivesItsPortBack) {
    std::optional<Server> first(std::in_place, engine_, Options{.port = 0});
    const Options same{.port = first->port()};
    EXPECT_THAT(test::refusal([&] { Server second(engine_, same); }), HasSubstr("cannot listen"));
    first.reset();
    EXPECT_EQ(Server(engine_, same).port(), same.port);
}

}  // namespace
}  // namespace tandem::server
