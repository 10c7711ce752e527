// Runs `tandem serve` as a child process, on a free port of loopback and without a prefix cache.
#pragma once

#include <sys/types.h>

#include "qualify/evidence.h"
#include "qualify/qualify.h"

namespace tandem::qualify {

class ServerProcess {
public:
    // Returns when it is ready, and adds it to the findings. Its log is appended to server.log. If the server
    // refuses its options, so does this.
    ServerProcess(const Settings& settings, const std::vector<std::string>& more_options, Findings& findings);
    ~ServerProcess() { end(); }
    ServerProcess(const ServerProcess&) = delete;
    ServerProcess& operator=(const ServerProcess&) = delete;

    [[nodiscard]] int port() const { return port_; }
    // Returns the /status with which the server became ready.
    [[nodiscard]] const Json& status() const { return status_; }
    [[nodiscard]] pid_t process() const { return process_; }
    // Sends SIGTERM, and fails unless the server exits with status 0.
    void stop();

private:
    void start(const std::vector<std::string>& words);
    void await_ready(const Settings& settings);
    void check_alive();
    // Stops the server, and returns its status as waitpid gives it.
    int end();

    std::filesystem::path log_;
    pid_t process_ = 0;
    int output_ = -1;
    int port_ = 0;
    Json status_;
};

}  // namespace tandem::qualify
