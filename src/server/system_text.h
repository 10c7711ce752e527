// Claude Code changes a billing line and a countdown of tokens in its system text with every request, and each would
// defeat the prefix cache. Proxies pass them on to every protocol.
#pragma once

#include <string>
#include <string_view>

namespace tandem::server {

// Returns the text without them.
std::string stable_system_text(std::string_view text);

}  // namespace tandem::server
