#include "cli/serve.h"

#include <pthread.h>

#include <atomic>
#include <thread>

#include "base/error.h"
#include "base/format.h"
#include "cli/files.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "server/server.h"

namespace tandem::cli {
namespace {

// Threads inherit the mask, so this must come before the first of them starts.
sigset_t block_stop_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    // nohup ignores SIGHUP, and blocking it would undo that.
    struct sigaction on_hangup {};
    sigaction(SIGHUP, nullptr, &on_hangup);
    if (on_hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signals;
}

// The first signal drains, the second cancels the open requests, and the third leaves without saving.
class StopSignals {
public:
    StopSignals(const sigset_t& signals, server::Server& server, double drain_seconds)
        : thread_([this, signals, &server, drain_seconds] {
              for (int count = 0, signal = 0; sigwait(&signals, &signal) == 0 && !over_;) {
                  // A terminal that closes can send SIGHUP twice, which is not a request to hurry.
                  if (signal == SIGHUP && count > 0) continue;
                  ++count;
                  // There is nothing to save before the model has loaded.
                  if (!loaded_ || count > 2) std::_Exit(loaded_ ? 1 : 0);
                  server.stop();
                  log_without_waiting(
                      count == 1
                          ? fmt::format("stopping: open requests have {:g} s, or until a second signal", drain_seconds)
                          : "ending the open requests");
              }
          }) {}

    ~StopSignals() {
        over_ = true;
        pthread_kill(thread_.native_handle(), SIGINT);
        thread_.join();
    }

    void note_loaded() { loaded_ = true; }

private:
    std::atomic<bool> loaded_ = false, over_ = false;
    std::thread thread_;
};

}  // namespace

void serve(const ServeArguments& arguments) {
    if (arguments.parallel && (*arguments.parallel < 1 || *arguments.parallel > engine::max_sequences))
        refuse("--parallel must be from 1 to {}, not {}", engine::max_sequences, *arguments.parallel);
    server::Options options = arguments.server;
    if (arguments.api_key_file) options.access.api_key = read_key_file(*arguments.api_key_file);
    options.serving.log = log_without_waiting;
    check(options);
    engine::Options sized = arguments.engine;
    sized.sequences = arguments.parallel.value_or(0);
    sized.pool_tokens = arguments.pool_tokens;
    sized.placement_folder = options.serving.cache.folder;
    sized.log = log_without_waiting;

    // A reader of the log that has gone must not end the server.
    std::signal(SIGPIPE, SIG_IGN);
    const sigset_t blocked = block_stop_signals();
    engine::Engine engine(engine::ModelFile(arguments.model), sized);
    server::Server server(engine, options);
    HotnessOutput hotness(arguments.engine, arguments.model);
    StopSignals signals(blocked, server, options.drain_seconds);
    print(server.url() + "\n");
    if (!server.on_loopback() && !options.access.api_key)
        log("anyone who can reach this address can use the model; see --api-key-file");
    if (const auto guess = engine.file().checkpoint_guess(); guess && !options.checkpoint) log(*guess);

    load(engine);
    signals.note_loaded();
    server.run();
    hotness.finish(engine);
}

}  // namespace tandem::cli
