// A `tandem serve` of our own, on a free port of loopback and without a prefix cache.
#pragma once

#include <sys/types.h>

#include "qualify/evidence.h"
#include "qualify/qualify.h"

namespace tandem::qualify {

class ServerProcess {
public:
    // Returns when it is ready, and adds it to the findings. Its log is appended to server.log. Refuses what it
    // refuses.
    ServerProcess(const Settings& settings, const std::vector<std::string>& more_options, Findings& findings);
    ~ServerProcess() { end(); }
    ServerProcess(const ServerProcess&) = delete;
    ServerProcess& operator=(const ServerProcess&) = delete;

    [[nodiscard]] int port() const { return port_; }
    // As it was when it became ready.
    [[nodiscard]] const Json& status() const { return status_; }
    [[nodiscard]] pid_t process() const { return process_; }
    // Fails unless it leaves as it should.
    void stop();

private:
    void start(const std::vector<std::string>& words);
    void await_ready(const Settings& settings);
    void check_alive();
    // Gives the status of waitpid.
    int end();

    std::filesystem::path log_;
    pid_t process_ = 0;
    int output_ = -1;
    int port_ = 0;
    Json status_;
};

}  // namespace tandem::qualify
