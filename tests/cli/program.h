// Runs the real `tandem`, which lies beside the test program.
#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "support/files.h"

namespace tandem::test {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second);

struct Finished {
    int status = 0;  // 128 + N after signal N
    std::string out, err;
};

// `out_path` replaces the file that captures standard output.
Finished run_tandem(const Words& words, const std::string& input = "", const std::string& out_path = "");

// Expects exit status 2, no output, and one line that contains `cause`. That line also shows that no weights were
// loaded, since loading logs one of its own.
testing::AssertionResult refused(const Finished& run, const std::string& cause);
testing::AssertionResult has(const std::string& text, const std::string& part);

// Runs the program on a pseudo-terminal.
class TerminalRun {
public:
    explicit TerminalRun(const Words& words);
    ~TerminalRun();
    TerminalRun(const TerminalRun&) = delete;
    TerminalRun& operator=(const TerminalRun&) = delete;

    void type(const std::string& keys) const;
    // Gives what was shown since the last call, up to and including `text`. Throws if the program ends or falls silent
    // first.
    std::string read_until(const std::string& text);
    // Waits until the line editor takes keys.
    void await_prompt();
    int wait();

private:
    int terminal_ = -1;
    pid_t child_ = -1;
    std::string unread_;
};

}  // namespace tandem::test
