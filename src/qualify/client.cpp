#include "qualify/client.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <utility>
// Boost 1.74 needs <utility> first.
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.h"
#include "base/format.h"
#include "base/sha256.h"
#include "engine/stopwatch.h"

namespace tandem::qualify {
namespace {

namespace http = boost::beast::http;

// A stream has a heartbeat every few seconds, whatever the engine does.
constexpr timeval longest_silence{120, 0};

class Socket {
public:
    explicit Socket(int port) : descriptor_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)), port_(port) {}
    ~Socket() { close(descriptor_); }
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;

    void send_all(std::string_view bytes) const {
        const sockaddr_in address{AF_INET, htons(uint16_t(port_)), {htonl(INADDR_LOOPBACK)}, {}};
        for (const int way : {SO_RCVTIMEO, SO_SNDTIMEO})
            setsockopt(descriptor_, SOL_SOCKET, way, &longest_silence, sizeof longest_silence);
        checked(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address));
        while (!bytes.empty())
            bytes.remove_prefix(checked(send(descriptor_, bytes.data(), bytes.size(), MSG_NOSIGNAL)));
    }
    // False at the end.
    bool receive(std::string& to) const {
        std::array<char, 16384> piece{};
        const size_t count = checked(recv(descriptor_, piece.data(), piece.size(), 0));
        to.append(piece.data(), count);
        return count > 0;
    }

private:
    static size_t checked(ssize_t result) {
        if (result >= 0) return result;
        if (errno == EINTR) fail("interrupted");
        if (errno == EAGAIN) fail("the server was silent for {} s", longest_silence.tv_sec);
        fail("the connection to the server failed: {}", std::generic_category().message(errno));
    }

    int descriptor_, port_;
};

// `on_body` gets the body so far whenever it has grown, and may erase its start. Gives what is left of it.
std::string exchange(int port, std::string_view start, std::string_view body,
                     const std::function<void(std::string&)>& on_body) {
    const Socket socket(port);
    socket.send_all(
        fmt::format("{} HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nConnection: close\r\n"
                    "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                    start, port, body.size(), body));
    http::response_parser<http::string_body> parser;
    parser.body_limit(UINT64_MAX);
    parser.eager(true);
    for (std::string unread; !parser.is_done();) {
        boost::beast::error_code error;
        if (socket.receive(unread)) {
            unread.erase(0, parser.put(boost::asio::const_buffer(unread.data(), unread.size()), error));
        } else if (parser.got_some()) {
            parser.put_eof(error);
        } else {
            fail("the server closed the connection without an answer");
        }
        if (error && error != http::error::need_more) fail("the server's answer is broken: {}", error.message());
        if (parser.is_header_done() && parser.get().result_int() == 200) on_body(parser.get().body());
    }
    if (parser.get().result_int() != 200)
        fail("the server answered {}: {}", parser.get().result_int(), printable(parser.get().body(), 300));
    return std::move(parser.get().body());
}

void read_chunk(const Json& chunk, double seconds, Reply& reply) {
    if (chunk.contains("error")) fail("the server failed: {}", printable(text::python_json(chunk["error"]), 300));
    for (const Json& choice : chunk.at("choices")) {
        const auto text_at = [](const Json& in, const char* key) {
            return in.contains(key) && in[key].is_string() ? in[key].get<std::string>() : "";
        };
        const std::string text = text_at(choice.at("delta"), "content");
        if (reply.text.empty()) reply.first_text_seconds = seconds;
        reply.text += text;
        reply.finish_reason += text_at(choice, "finish_reason");
        if (choice.contains("tokens")) choice["tokens"].get_to(reply.tokens);
    }
    if (!chunk.contains("timings")) return;
    const Json &usage = chunk.at("usage"), &timings = chunk["timings"];
    reply.prompt_tokens = usage.at("prompt_tokens");
    reply.completion_tokens = usage.at("completion_tokens");
    reply.cached_tokens = timings.at("cache_n");
    reply.prefill_seconds = timings.at("prompt_ms").get<double>() / 1e3;
    reply.decode_seconds = timings.at("predicted_ms").get<double>() / 1e3;
    reply.decode_steps = timings.at("decode_steps");
    reply.drafts_offered = timings.at("draft_n");
    reply.drafts_accepted = timings.at("draft_n_accepted");
}

}  // namespace

std::string Reply::sha256() const { return hexadecimal(Sha256().add(text).finish()); }

Json get_json(int port, std::string_view path) {
    return Json::parse(exchange(port, fmt::format("GET {}", path), "", [](std::string&) {}));
}

Reply chat(int port, Json request) {
    request.update({{"stream", true},
                    {"stream_options", {{"include_usage", true}}},
                    {"cache_prompt", false},
                    {"return_tokens", true}});
    const std::string body = request.dump();
    const engine::Stopwatch clock;
    // Events are only noted as they come, so that reading them delays none.
    std::vector<std::pair<double, std::string>> events;
    exchange(port, "POST /v1/chat/completions", body, [&](std::string& stream) {
        for (size_t end = 0; (end = stream.find("\n\n")) != std::string::npos; stream.erase(0, end + 2))
            if (stream.starts_with("data: ")) events.emplace_back(clock.seconds(), stream.substr(6, end - 6));
    });
    Reply reply;
    reply.wall_seconds = clock.seconds();
    for (const auto& [seconds, data] : events)
        if (data != "[DONE]") read_chunk(Json::parse(data), seconds, reply);
    if (events.empty() || events.back().second != "[DONE]" || reply.finish_reason.empty())
        fail("a stream ended before its last event");
    return reply;
}

}  // namespace tandem::qualify
