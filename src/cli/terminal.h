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

// To standard output, at once. Fails if it cannot be written.
void print(std::string_view text);
// To standard error.
void print_aside(std::string_view text);
// One line on standard error, whatever the message holds.
void log(std::string_view message);

// Drawn on standard error if that is a terminal, and erased at the end.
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
    int percent_ = -1;  // none is drawn
};

// While one exists, a first Ctrl-C is only noted. A second ends the program.
class Interruption {
public:
    Interruption();
    ~Interruption();
    Interruption(const Interruption&) = delete;
    Interruption& operator=(const Interruption&) = delete;

    [[nodiscard]] bool requested() const;
    // Fails if it was requested, so that unfinished files are cleared away.
    void check() const;

private:
    struct sigaction previous_ {};
};

}  // namespace tandem::cli
