#include "qualify/client.h"

#include "base/error.h"
#include "base/format.h"
#include "base/http.h"
#include "base/json_writer.h"
#include "base/sha256.h"
#include "engine/stopwatch.h"

namespace tandem::qualify {
namespace {

// The server sends a heartbeat every few seconds, whatever the engine does.
constexpr long longest_silence_seconds = 120;

// Sends a GET, or with a body a POST, and gives `take` each piece of the response's body.
void exchange(HttpClient& http, int port, std::string_view path, std::string_view body,
              const std::function<void(std::string_view)>& take) {
    const HttpRequest request{.method = body.empty() ? HttpRequest::Method::Get : HttpRequest::Method::Post,
                              .url = fmt::format("http://127.0.0.1:{}{}", port, path),
                              .headers = {"Content-Type: application/json", "Expect:"},
                              .body = body,
                              .longest_silence = longest_silence_seconds,
                              .uses_proxy = false};
    try {
        const HttpResponse response = http.send(request, [&](const HttpResponse&, auto piece) { take(piece); });
        if (response.status != 200)
            fail("the server answered {}: {}", response.status, printable(response.error_body, 300));
    } catch (const NetworkError& error) {
        fail("the connection to the server failed: {}", error.what());
    }
}

void read_chunk(const Json& chunk, double seconds, Reply& reply) {
    if (chunk.contains("error")) fail("the server failed: {}", printable(python_json(chunk["error"]), 300));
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
    HttpClient http;
    std::string body;
    exchange(http, port, path, "", [&](std::string_view piece) { body += piece; });
    return Json::parse(body);
}

Reply chat(int port, Json request, const std::function<void()>& poll) {
    request.update({{"stream", true},
                    {"stream_options", {{"include_usage", true}}},
                    {"cache_prompt", false},
                    {"return_tokens", true}});
    const std::string body = python_json(request);
    HttpClient http(poll);
    const engine::Stopwatch clock;
    // Events are timed as they arrive and parsed afterwards, so that parsing does not distort their times.
    std::vector<std::pair<double, std::string>> events;
    std::string stream;
    exchange(http, port, "/v1/chat/completions", body, [&](std::string_view piece) {
        stream += piece;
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
