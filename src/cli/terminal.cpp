#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/format.h"
#include "base/log/log.h"
#include "text/unicode.h"

namespace tandem::cli {
namespace {

std::atomic<bool> interrupted;

void note_interruption(int /*signal*/) { interrupted = true; }

bool is_control(char32_t code) {
    return (code < 0x20 && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0);
}

// Spells out control characters and bytes that are not UTF-8. JSON leaves only DEL and C1 unescaped, so `keeps_json`
// gives those the spelling that JSON has for them.
std::string spell_controls(std::string_view text, bool keeps_json) {
    std::string shown;
    while (!text.empty()) {
        const text::Utf8Char next = text::first_char(text);
        const std::string_view bytes = text.substr(0, next.size);
        if (next.form == text::Utf8Char::Form::Valid && !is_control(next.code_point)) {
            shown += bytes;
        } else if (keeps_json && next.code_point >= 0x7f) {
            shown += fmt::format("\\u{:04x}", uint32_t{next.code_point});
        } else {
            for (const char byte : bytes) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
        }
        text.remove_prefix(next.size);
    }
    return shown;
}

}  // namespace

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

std::string without_controls(std::string_view text) { return spell_controls(text, false); }

void print(std::string_view text) {
    const std::string shown = is_terminal(stdout) ? spell_controls(text, true) : std::string(text);
    std::fwrite(shown.data(), 1, shown.size(), stdout);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
        fail("cannot write the output: {}", std::generic_category().message(errno));
}

void print_aside(std::string_view text) {
    write_log(text);
    flush_log();
}

void log(std::string_view message) { print_aside("tandem: " + without_controls(printable(message, 1000)) + "\n"); }

void log_without_waiting(std::string_view line) {
    write_log("tandem: " + without_controls(printable(line, SIZE_MAX)) + "\n");
}

void warn_unless_utf8(std::string_view text, std::string_view source) {
    const size_t valid = text::valid_utf8_bytes(text);
    if (valid == text.size()) return;
    log(fmt::format(
        "warning: {} is not UTF-8 at line {} (byte {:#04x}), so the model will misread it; convert it with iconv",
        source, 1 + std::ranges::count(text.substr(0, valid), '\n'), static_cast<unsigned char>(text[valid])));
}

void ProgressBar::show(uint64_t done, uint64_t total) {
    constexpr int width = 30;
    const int percent = total == 0 ? 100 : int(std::min(done, total) * 100 / total);
    if (percent == percent_ || !is_terminal(stderr)) return;
    percent_ = percent;
    print_aside(fmt::format("\r{} [{:<{}}] {:3}% {:.0f} s\x1b[K", label_, std::string(percent * width / 100, '='),
                            width, percent, clock_.seconds()));
}

void ProgressBar::erase() {
    if (percent_ >= 0) print_aside("\r\x1b[K");
    percent_ = -1;
}

Interruption::Interruption() {
    interrupted = false;
    struct sigaction action {};
    action.sa_handler = note_interruption;
    action.sa_flags = SA_RESETHAND | SA_RESTART;
    sigaction(SIGINT, &action, &previous_);
}

Interruption::~Interruption() { sigaction(SIGINT, &previous_, nullptr); }

bool Interruption::requested() const { return interrupted; }

void Interruption::check() const {
    if (requested()) fail("interrupted");
}

}  // namespace tandem::cli
