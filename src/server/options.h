// What the owner of a server chooses. docs/serving.md explains each.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/http.h"
#include "tandem/engine/scheduler.h"
#include "tandem/grammar/reply_guide.h"
#include "tandem/text/checkpoint.h"
#include "tandem/text/conversation.h"

namespace tandem::server {

// These apply where a request is silent.
struct Defaults {
    text::Thinking thinking{};
    grammar::ThinkingRules thinking_rules{};
    float temperature = 1;
    std::optional<float> top_p{};  // absent follows the checkpoint's advice
    int top_k = 0;
    float min_p = 0;
    std::optional<int> max_tokens{};  // absent depends on the protocol and the effort
};

struct Access {
    std::optional<std::string> api_key{};
    std::vector<std::string> origins{};  // of other sites' pages that may call, or "*"
    std::vector<std::string> hosts{};    // names that `Host` may have on loopback, besides loopback's own
};

struct Options {
    std::string host = "127.0.0.1";
    int port = 8080;  // 0 takes a free one
    std::optional<std::string> alias{};
    std::optional<text::Checkpoint> checkpoint{};
    Access access{};
    Limits limits{};
    Defaults defaults{};
    double drain_seconds = 30;
    bool logs_prompts = false;
    engine::ServingOptions serving{};  // its log is the server's too
};

// Refuses a value out of range.
void check(const Options& options);

}  // namespace tandem::server
