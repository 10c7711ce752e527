#include "text/reply_reader.h"

#include <utility>

#include "text/unicode.h"

namespace tandem::text {

std::vector<ReplyEvent> ReplyReader::take_events() { return std::exchange(events_, {}); }

void ReplyReader::emit(ReplyEvent::Kind kind, std::string_view text) {
    if (text.empty()) return;
    if (events_.empty() || events_.back().kind != kind) events_.push_back({kind});
    events_.back().text += text;
}

void ReplyReader::read(std::string_view text) {
    while (!text.empty() && !done()) {
        const size_t size = first_char(text).size;
        read_character(text.substr(0, size));
        text.remove_prefix(size);
    }
}

}  // namespace tandem::text
