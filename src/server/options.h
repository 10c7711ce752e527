// The settings of a server. docs/serving.md explains each.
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

// These apply where a request does not set a value.
struct Defaults {
    std::optional<text::Thinking> thinking{};  // the chat format has a default
    grammar::ThinkingRules thinking_rules{};
    std::optional<float> temperature{}, top_p{};  // the chat format's advice applies if they are absent
    int top_k = 0;
    float min_p = 0;
    std::optional<int> max_tokens{};  // if absent, it depends on the protocol, the model and the effort
};

struct Access {
    std::optional<std::string> api_key{};
    std::vector<std::string> origins{};  // the origins that CORS allows, or "*"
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
