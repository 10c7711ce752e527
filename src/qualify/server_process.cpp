#include "qualify/server_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "engine/stopwatch.h"
#include "qualify/client.h"

namespace tandem::qualify {
namespace {

constexpr double start_timeout = 900, stop_timeout = 30;  // seconds
constexpr std::chrono::milliseconds poll_interval{20};

std::string last_line(const std::filesystem::path& path) {
    constexpr std::string_view prefix = "tandem: ";
    std::ifstream file(path);
    std::string last;
    for (std::string line; std::getline(file, line);) last = line;
    return printable(last.substr(last.starts_with(prefix) ? prefix.size() : 0), 600);
}

}  // namespace

ServerProcess::ServerProcess(const Settings& settings, const std::vector<std::string>& more_options, Findings& findings)
    : log_(settings.out / "server.log") {
    std::vector<std::string> words{settings.program, "serve", settings.model,   "--port", "0",
                                   "--parallel",     "1",     "--cache-memory", "0"};
    words.insert(words.end(), settings.engine_options.begin(), settings.engine_options.end());
    words.insert(words.end(), more_options.begin(), more_options.end());
    try {
        start(words);
        await_ready(settings);
    } catch (...) {
        end();
        throw;
    }
    Json described = status_;
    described.erase("metrics");
    findings.servers.push_back({{"arguments", words}, {"status", described}});
}

void ServerProcess::start(const std::vector<std::string>& words) {
    if (access(words.front().c_str(), X_OK) != 0) refuse("{} is not a program", display_name(words.front()));
    std::vector<char*> pointers;
    for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
    pointers.push_back(nullptr);
    const File log(log_, O_WRONLY | O_CREAT | O_APPEND);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) log.fail_to("make a pipe beside");
    output_ = ends[0];
    fcntl(output_, F_SETFL, O_NONBLOCK);
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);  // so that no orphaned server keeps the GPU
        dup2(ends[1], STDOUT_FILENO);
        dup2(log.descriptor(), STDERR_FILENO);
        execv(pointers.front(), pointers.data());
        _exit(127);
    }
    close(ends[1]);
    if (child < 0) fail("cannot start the server: {}", std::generic_category().message(errno));
    process_ = child;
}

// The server prints its address first, and then loads the model.
void ServerProcess::await_ready(const Settings& settings) {
    settings.progress("starting the server");
    const engine::Stopwatch clock;
    for (std::string address; clock.seconds() < start_timeout; std::this_thread::sleep_for(poll_interval)) {
        settings.poll();
        check_alive();
        for (char next = 0; !address.ends_with('\n') && read(output_, &next, 1) == 1;) address += next;
        if (!address.ends_with('\n')) continue;
        port_ = std::atoi(address.substr(address.rfind(':') + 1).c_str());
        try {
            status_ = get_json(port_, "/status");
            if (status_.at("status") == "ok") return;
        } catch (const RunError&) {  // if the server has exited, the next iteration reports why
        }
    }
    fail("the server was not ready after {} s", start_timeout);
}

void ServerProcess::check_alive() {
    int status = 0;
    if (waitpid(process_, &status, WNOHANG) == 0) return;
    process_ = 0;
    if (WIFEXITED(status) && WEXITSTATUS(status) == 2) refuse("{}", last_line(log_));
    fail("the server ended with {} {}: {}", WIFEXITED(status) ? "status" : "signal",
         WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), last_line(log_));
}

int ServerProcess::end() {
    int status = 0;
    if (process_ != 0) {
        const engine::Stopwatch clock;
        kill(process_, SIGTERM);
        for (; waitpid(process_, &status, WNOHANG) == 0; std::this_thread::sleep_for(poll_interval))
            if (clock.seconds() > stop_timeout) kill(process_, SIGKILL);
    }
    process_ = 0;
    if (output_ >= 0) close(std::exchange(output_, -1));
    return status;
}

void ServerProcess::stop() {
    check_alive();
    if (end() != 0) fail("the server did not stop cleanly: {}", last_line(log_));
}

}  // namespace tandem::qualify
