#include "base/log/log.h"

#include <poll.h>
#include <spdlog/async.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <mutex>

namespace tandem {
namespace {

constexpr size_t max_entries = 8192;
// The queue counts entries, and one entry can be a whole prompt. Beyond this backlog, long entries are cut short.
constexpr size_t max_backlog_bytes = size_t{64} << 20;
constexpr size_t cut_entry_bytes = 2000;
constexpr std::chrono::seconds flush_patience{2};

// This avoids stdio, whose lock a blocked write would hold against the rest of the program. An error loses the text,
// since there is nowhere to report it.
void write_to_standard_error(std::string_view text) {
    while (!text.empty()) {
        const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
        if (written >= 0) {
            text.remove_prefix(written);
        } else if (errno == EAGAIN) {  // another process has made the shared descriptor non-blocking
            pollfd output{STDERR_FILENO, POLLOUT, 0};
            poll(&output, 1, -1);
        } else if (errno != EINTR) {
            return;
        }
    }
}

// The thread inherits a full signal mask. It therefore takes no signal that another thread waits for, and a closed pipe
// is an error and not SIGPIPE.
std::shared_ptr<spdlog::details::thread_pool> start_writer() {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    auto writer = std::make_shared<spdlog::details::thread_pool>(max_entries, 1);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return writer;
}

class QueuedLog {
public:
    void add(std::string_view text) {
        const std::lock_guard lock(mutex_);
        if (settled_ == queued_) backlog_bytes_ = 0;
        backlog_bytes_ += text.size();
        if (backlog_bytes_ > max_backlog_bytes && text.size() > cut_entry_bytes) {
            logger_->info("{}...\n", text.substr(0, cut_entry_bytes));
        } else {
            logger_->info("{}", text);
        }
        ++queued_;
    }

    void flush() {
        std::unique_lock lock(mutex_);
        if (stalled_) return;
        const size_t wanted = queued_;
        stalled_ = !progress_.wait_for(lock, flush_patience, [&] { return settled_ >= wanted; });
    }

private:
    class Sink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
    public:
        explicit Sink(QueuedLog& log) : log_(log) {}

    private:
        void sink_it_(const spdlog::details::log_msg& entry) override {
            log_.write({entry.payload.data(), entry.payload.size()});
        }
        void flush_() override {}

        QueuedLog& log_;
    };

    // This runs on the writer's thread.
    void write(std::string_view text) {
        const size_t dropped = writer_->overrun_counter() - reported_drops_;
        reported_drops_ += dropped;
        if (dropped > 0)
            write_to_standard_error(fmt::format("tandem: {} lines were dropped while the log was not read\n", dropped));
        write_to_standard_error(text);
        const std::lock_guard lock(mutex_);
        settled_ += dropped + 1;
        stalled_ = false;
        progress_.notify_all();
    }

    const std::shared_ptr<spdlog::details::thread_pool> writer_ = start_writer();
    const std::shared_ptr<spdlog::logger> logger_ = std::make_shared<spdlog::async_logger>(
        "tandem", std::make_shared<Sink>(*this), writer_, spdlog::async_overflow_policy::overrun_oldest);
    size_t reported_drops_ = 0;

    std::mutex mutex_;  // guards what follows, and is never held during a write
    std::condition_variable progress_;
    size_t queued_ = 0;
    size_t settled_ = 0;        // the entries that were written or dropped
    size_t backlog_bytes_ = 0;  // queued since the queue was last empty
    bool stalled_ = false;
};

// The log is never destroyed, because that would join a thread that may be blocked for ever.
QueuedLog& the_log() {
    static auto* const log = new QueuedLog;
    return *log;
}

}  // namespace

void write_log(std::string_view text) { the_log().add(text); }

void flush_log() { the_log().flush(); }

}  // namespace tandem
