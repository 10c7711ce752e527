// The settings that point a coding agent at a server. docs/clients.md gives the reasons for them.
#pragma once

#include <string>
#include <vector>

namespace tandem::cli {

struct ServerFacts {
    std::string url;  // without /v1
    std::string model;
    int context = 0;
    bool can_think = false;
    bool needs_key = false;  // the settings then refer to TANDEM_API_KEY, and never hold the key
};

struct ClientSettings {
    struct Entry {
        std::string name, text;
    };

    std::vector<std::string> notes{};
    std::vector<Entry> environment{};  // a value is a word of the shell
    std::vector<Entry> files{};        // a name starts with ~/
    std::string command{};
};

// Refuses any client but claude, codex, opencode and aider.
using MakeSettings = ClientSettings (*)(const ServerFacts& server);
MakeSettings settings_maker(const std::string& client);

}  // namespace tandem::cli
