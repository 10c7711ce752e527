// Standard output for results, standard error for everything else, and Ctrl-C.
#pragma once

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "engine/stopwatch.h"

namespace tandem::cli {

bool is_terminal(std::FILE* stream);

// Spells out the control characters that could drive a terminal. Line ends and tabs stay.
std::string without_controls(std::string_view text);

// Writes to standard output and flushes. Fails if the text cannot be written. On a terminal, control characters are
// spelled out, in a way that keeps JSON valid.
void print(std::string_view text);
// Writes to standard error through the log. It waits for a reader who keeps up, and so stays in order with `print`.
void print_aside(std::string_view text);
// Writes exactly one line to standard error, whatever the message holds.
void log(std::string_view message);
// Unlike `log`, this never waits for the reader, and does not cut a logged prompt short.
void log_without_waiting(std::string_view line);
// Logs a warning if `text` is not UTF-8. `source` names the file or option that it came from.
void warn_unless_utf8(std::string_view text, std::string_view source);

// The bar is drawn on standard error if that is a terminal, and erased at the end.
class ProgressBar {
public:
    explicit ProgressBar(std::string label) : label_(std::move(label)) {}
    ~ProgressBar() { erase(); }
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;

    void show(uint64_t done, uint64_t total);
    void erase();

private:
    std::string label_;
    engine::Stopwatch clock_;
    int percent_ = -1;  // -1 while no bar is shown
};

// While one exists, a first Ctrl-C is only noted. A second ends the program.
class Interruption {
public:
    Interruption();
    ~Interruption();
    Interruption(const Interruption&) = delete;
    Interruption& operator=(const Interruption&) = delete;

    [[nodiscard]] bool requested() const;
    // Throws after Ctrl-C, so that unwinding removes unfinished files.
    void check() const;

private:
    struct sigaction previous_ {};
};

}  // namespace tandem::cli
