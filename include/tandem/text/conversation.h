// What a prompt is made from, whichever command or protocol it came through.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tandem/base/export.h"

namespace tandem::text {

enum class Role {
    System,
    User,
    Assistant,
    Tool,
    // Only DeepSeek's encoder defines the rest, and clients do not send them.
    Developer,  // a user turn. The first one carries the tools, in place of the system text
    Reminder,   // the role "latest_reminder"
    Task,       // ends a turn with the token of the task that its content names
};

struct ToolCall {
    std::string id{};
    std::string name{};
    std::string arguments{};  // the text of a JSON object; anything else is passed on as one raw string
};

struct Message {
    Role role = Role::User;
    std::string content{};
    std::string reasoning{};        // Assistant only
    std::vector<ToolCall> calls{};  // Assistant only
    std::string call_id{};          // Tool only: the call that this answers
    bool from_developer = false;    // User only: the client's own instructions, which its other conversations repeat
};

struct Tool {
    std::string name{};
    std::optional<std::string> description{};
    std::optional<std::string> parameters{};  // a JSON schema as text, with any spacing
    bool strict = false;                      // a call's arguments must obey it
};

enum class Effort { Low, High, Max };

// A model that cannot think ignores these settings.
struct Thinking {
    bool enabled = true;
    Effort effort = Effort::Low;
};

constexpr std::string_view effort_names = "none, minimal, low, medium, high, xhigh or max";

// "none" turns thinking off, and the rest of effort_names turn it on. Refuses other names.
TANDEM_API Thinking thinking_for_effort(std::string_view name);

// As a `response_schema`, this asks for any JSON object.
constexpr std::string_view json_object_format = R"({"type": "json_object"})";

// These are the names under which the two constants were first released.
constexpr std::string_view kEffortNames = effort_names;
constexpr std::string_view kJsonObjectFormat = json_object_format;

struct Conversation {
    std::vector<Message> messages{};
    Thinking thinking{};
    std::vector<Tool> tools{};
    std::optional<std::string> response_schema{};  // JSON text
    bool force_call = false;                       // the reply must start with a tool call
    bool parallel_calls = true;                    // false allows one call at most
    bool continue_last = false;                    // the last message, if the assistant's, is unfinished
    bool reply_follows = false;  // or else a new turn opens after it, where DeepSeek's encoder ends the prompt
    // A message shows each of these where a search loaded it, so they can be called but are left out of the prompt's
    // list.
    std::set<std::string> loaded_tools{};
};

}  // namespace tandem::text
