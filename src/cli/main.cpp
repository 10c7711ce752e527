// The entry point. It turns a command's exception into one line and an exit status.
#include <csignal>
#include <new>

#include "base/error.h"
#include "base/log/log.h"
#include "cli/command_line.h"
#include "cli/terminal.h"

int main(int count, char** words) {
    using namespace tandem;
    // A write beyond `ulimit -f` then fails as one to a full disk does.
    std::signal(SIGXFSZ, SIG_IGN);
    try {
        cli::run_command_line(count, words);
        cli::print("");  // finds out whether the last output was written
        flush_log();
        return 0;
    } catch (const InputError& error) {
        cli::log(error.what());
        return 2;
    } catch (const std::bad_alloc&) {
        cli::log("out of memory");
    } catch (const std::exception& error) {
        cli::log(error.what());
    }
    return 1;
}
