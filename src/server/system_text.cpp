#include "server/system_text.h"

#include <algorithm>

namespace tandem::server {
namespace {

std::string without_billing_lines(std::string_view text) {
    std::string kept;
    bool removed = false;
    while (!text.empty()) {
        const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
        text.remove_prefix(line.size());
        if (line.starts_with("x-anthropic-billing-header:")) {
            removed = true;
            if (!line.ends_with('\n') && !kept.empty()) kept.pop_back();
        } else if (!removed || !kept.empty() || line != "\n") {
            kept += line;
        }
    }
    return kept;
}

void remove_token_countdown(std::string& text) {
    constexpr std::string_view open = "<total_tokens>", close = " tokens left</total_tokens>", blank = " \t\r\n";
    const size_t begin = text.rfind(open);
    if (begin == std::string::npos) return;
    const size_t end = text.find_first_of(" <", begin + open.size());
    if (end == std::string::npos || text.compare(end, close.size(), close) != 0) return;
    if (text.find_first_not_of(blank, end + close.size()) != std::string::npos) return;
    text.erase(begin);
    text.erase(text.find_last_not_of(blank) + 1);
}

}  // namespace

std::string stable_system_text(std::string_view text) {
    std::string stable = without_billing_lines(text);
    remove_token_countdown(stable);
    return stable;
}

}  // namespace tandem::server
