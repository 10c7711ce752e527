#include "cli/program.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "base/error.h"

namespace tandem::test {
namespace {

constexpr int patience_ms = 120'000;  // only so that a hang becomes a failure

[[noreturn]] void become_tandem(Words words) {
    std::string program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("tandem");
    std::vector<char*> pointers{program.data()};
    for (std::string& word : words) pointers.push_back(word.data());
    pointers.push_back(nullptr);
    execv(program.c_str(), pointers.data());
    _exit(127);
}

int status_of(pid_t child) {
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) fail("cannot run tandem");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

Words operator+(Words first, const Words& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

Finished run_tandem(const Words& words, const std::string& input, const std::string& out_path) {
    const TemporaryFolder folder;
    write_file(folder / "in", input);
    write_file(folder / "out", "");
    write_file(folder / "err", "");
    const pid_t child = fork();
    if (child == 0) {
        dup2(open((folder / "in").c_str(), O_RDONLY), STDIN_FILENO);
        dup2(open(out_path.empty() ? (folder / "out").c_str() : out_path.c_str(), O_WRONLY), STDOUT_FILENO);
        dup2(open((folder / "err").c_str(), O_WRONLY), STDERR_FILENO);
        become_tandem(words);
    }
    const int status = status_of(child);
    return {status, read_file(folder / "out"), read_file(folder / "err")};
}

testing::AssertionResult has(const std::string& text, const std::string& part) {
    return testing::AssertionResult(text.find(part) != std::string::npos) << "'" << text << "' and '" << part << "'";
}

testing::AssertionResult refused(const Finished& run, const std::string& cause) {
    if (run.status == 2 && run.out.empty() && std::ranges::count(run.err, '\n') == 1) return has(run.err, cause);
    return testing::AssertionFailure() << "status " << run.status << ", output '" << run.out << "', log " << run.err;
}

TerminalRun::TerminalRun(const Words& words) {
    winsize size{.ws_row = 24, .ws_col = 200, .ws_xpixel = 0, .ws_ypixel = 0};
    child_ = forkpty(&terminal_, nullptr, nullptr, &size);
    if (child_ < 0) fail("cannot open a terminal");
    if (child_ > 0) return;
    setenv("TERM", "xterm", 1);
    become_tandem(words);
}

TerminalRun::~TerminalRun() {
    if (child_ > 0) {
        kill(child_, SIGKILL);
        waitpid(child_, nullptr, 0);
    }
    close(terminal_);
}

void TerminalRun::type(const std::string& keys) const {
    if (write(terminal_, keys.data(), keys.size()) != std::ssize(keys)) fail("cannot type on the terminal");
}

std::string TerminalRun::read_until(const std::string& text) {
    while (unread_.find(text) == std::string::npos) {
        std::array<char, 4096> piece{};
        pollfd readable{terminal_, POLLIN, 0};
        const ssize_t count = poll(&readable, 1, patience_ms) == 1 ? read(terminal_, piece.data(), piece.size()) : 0;
        if (count <= 0) fail("the terminal never showed '{}', only '{}'", text, unread_);
        unread_.append(piece.data(), count);
    }
    std::string shown = unread_.substr(0, unread_.find(text) + text.size());
    unread_.erase(0, shown.size());
    return shown;
}

void TerminalRun::await_prompt() {
    read_until("> ");
    termios mode{};
    for (int ms = 0; tcgetattr(terminal_, &mode) == 0 && (mode.c_lflag & ICANON) != 0; ++ms) {
        if (ms == patience_ms) fail("the line editor never took the terminal");
        usleep(1000);
    }
}

int TerminalRun::wait() { return status_of(std::exchange(child_, -1)); }

}  // namespace tandem::test
