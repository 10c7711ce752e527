// `tandem worker`
#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "base/range.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "engine/worker_server.h"

namespace tandem::cli {
namespace {

std::atomic<bool> worker_stops = false;
std::vector<std::string> restart_words;
std::vector<char*> restart_command;

void restart_worker(int signal) {
    constexpr std::string_view line =
        "tandem: the worker has crashed, as UCX does on some garbled bytes, and restarts\n";
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);  // the address has been printed
    close_range(STDERR_FILENO + 1, ~0U, 0);
    execv("/proc/self/exe", restart_command.data());
    raise(signal);
}

// UCX reads a connection's first bytes before Tandem can ask for the key, and aborts on some that are not its own. The
// process then starts again on the same port. Its Tandem treats that as any other loss and return.
void restart_after_crashes(int port) {
    std::ifstream own("/proc/self/cmdline");
    for (std::string word; std::getline(own, word, '\0');) restart_words.push_back(word);
    restart_words.push_back(fmt::format("--port={}", port));
    for (std::string& word : restart_words) restart_command.push_back(word.data());
    restart_command.push_back(nullptr);
    struct sigaction action {};
    action.sa_handler = restart_worker;
    action.sa_flags = int(SA_NODEFER | SA_RESETHAND);
    for (const int signal : {SIGABRT, SIGSEGV}) sigaction(signal, &action, nullptr);
}

}  // namespace

void worker(const WorkerArguments& arguments) {
    check_range("--port", arguments.port, 0, 65535);
    engine::Options options = arguments.engine;
    options.log = log_without_waiting;
    std::signal(SIGPIPE, SIG_IGN);
    engine::WorkerServer server(engine::ModelFile(arguments.model), options, {arguments.host, arguments.port});
    for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { worker_stops = true; });
    restart_after_crashes(server.listener().address().port);
    print(server.listener().address().text() + "\n");
    if (!server.listener().is_on_loopback())
        log("the link is not encrypted, so use it only on a network that you trust");
    server.run([] { return worker_stops.load(); });
}

}  // namespace tandem::cli
