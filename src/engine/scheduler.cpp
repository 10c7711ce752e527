// The thread-safe front of the scheduler: the bounded queue and the published statistics.
#include "tandem/engine/scheduler.h"

#include <cmath>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "engine/open_cache.h"
#include "engine/saved_placement.h"
#include "engine/scheduler_core.h"

namespace tandem::engine {
namespace {

// An idle server looks at the model's files this often, so that it does not claim to be healthy after they change.
constexpr std::chrono::seconds idle_check_interval{1};

// A server that is killed loses no more than so many seconds of what it has learnt about the routes.
constexpr double placement_interval = 60;

void check_job(const Runtime& runtime, const Job& job) {
    runtime.check_prompt(job.prompt);
    if (job.max_tokens < 0) refuse("the limit on tokens must be at least 0, not {}", job.max_tokens);
    if (job.alternatives && (*job.alternatives < 0 || *job.alternatives > max_alternatives))
        refuse("log-probabilities come with 0 to {} alternatives, not {}", max_alternatives, *job.alternatives);
    for (const TokenBias& bias : job.biases) {
        if (bias.token < 0 || bias.token >= runtime.file.vocabulary())
            refuse("a bias is for token {}, but the vocabulary has {}", bias.token, runtime.file.vocabulary());
        if (std::isnan(bias.added)) refuse("the bias of token {} is not a number", bias.token);
    }
}

}  // namespace

class Scheduler::Implementation {
public:
    Implementation(const Engine& engine, std::shared_ptr<Runtime> runtime, const ServingOptions& options)
        : engine_(engine),
          runtime_(std::move(runtime)),
          log_(options.log),
          folder_(options.cache.folder),
          max_accepted_(int64_t{options.queue} + runtime_->plan.sequences),
          cache_(open_cache(
              *runtime_, options.cache, log_ ? log_ : [](std::string_view) {})),
          core_(*runtime_, *cache_, options, [this](ScheduledRequest& request) { end(request); }) {
        publish();
    }

    ~Implementation() {
        drain();
        collect();
        logging_failure("the last prompts were not saved", [this] { core_.end_all(""); });
        keep_placement();
    }

    Ticket submit(Job job, std::shared_ptr<Listener> listener) {
        check_job(*runtime_, job);
        const auto request = std::make_shared<ScheduledRequest>(*runtime_, std::move(job), std::move(listener));
        const std::lock_guard lock(mutex_);
        if (draining_ || accepted_ >= max_accepted_) {
            ++rejected_;
            throw QueueFull(draining_
                                ? "the server is shutting down"
                                : fmt::format("the queue is full, with {} requests running or waiting", accepted_));
        }
        ++accepted_;
        arrived_.push_back(request);
        changed_.notify_all();
        return request->ticket;
    }

    Statistics statistics() const {
        const std::lock_guard lock(mutex_);
        Statistics now = published_;
        now.waiting = std::max(int(accepted_) - now.running, 0);
        now.rejected = rejected_;
        return now;
    }

    void drain() {
        const std::lock_guard lock(mutex_);
        draining_ = true;
        changed_.notify_all();
    }

    bool advance() {
        try {
            runtime_->model->check_files();
            const bool draining = collect();
            const bool worked = core_.advance(!draining);
            publish();
            if (worked && since_saving_.seconds() > placement_interval) keep_placement();
            return worked;
        } catch (...) {
            queries_memory_ = false;
            drain();
            collect();
            core_.end_all(message_of(std::current_exception()));
            throw;
        }
    }

    void run() {
        while (true) {
            const bool worked = advance();
            std::unique_lock lock(mutex_);
            if (draining_ && accepted_ == 0) return;
            changed_.wait_for(lock, idle_check_interval, [&] { return worked || draining_ || !arrived_.empty(); });
        }
    }

private:
    void keep_placement() {
        since_saving_ = {};
        if (folder_) logging_failure("the placement was not saved", [this] { save_placement(*runtime_, *folder_); });
    }

    // Hands the new arrivals to the core, and returns whether the scheduler is draining.
    bool collect() {
        const std::lock_guard lock(mutex_);
        for (std::shared_ptr<ScheduledRequest>& request : std::exchange(arrived_, {})) core_.add(std::move(request));
        return draining_;
    }

    void publish(bool request_ended = false) {
        Statistics now = core_.totals();
        now.running = core_.running();
        now.placement = engine_.placement_report();
        const experts::Owners* owners = runtime_->model->owners();
        uint64_t moves = now.placement.swaps;
        for (const OwnerReport& owner : now.placement.owners) moves += 2 * owner.losses - int(owner.lost);
        if (owners != nullptr && (hot_.empty() || moves != moves_)) {
            hot_ = owners->hot_sets();
            owner_table_ = owners->owner_table();
        }
        moves_ = moves;
        now.hot = hot_;
        now.owner_table = owner_table_;
        if (queries_memory_ && (request_ended || device_memory_ == 0 || since_memory_.seconds() > 1)) {
            device_memory_ = 0;
            queries_memory_ = logging_failure("the GPU's memory in use is no longer reported",
                                              [this] { device_memory_ = engine_.device_memory_in_use(); });
            since_memory_ = {};
        }
        now.device_memory = device_memory_;
        const std::lock_guard lock(mutex_);
        published_ = std::move(now);
    }

    // Publishing comes first, so that a listener finds its request counted and its place in the queue free.
    void end(ScheduledRequest& request) {
        logging_failure("the statistics were not updated", [this] { publish(true); });
        {
            const std::lock_guard lock(mutex_);
            --accepted_;
        }
        logging_failure("a request could not be told of its end", [&] { request.listener->on_end(request.outcome); });
    }

    // Runs work whose failure must stop nothing else, and returns whether it succeeded.
    bool logging_failure(std::string_view consequence, const std::function<void()>& work) const {
        try {
            work();
            return true;
        } catch (...) {
            if (log_) log_(fmt::format("{}: {}", consequence, message_of(std::current_exception())));
            return false;
        }
    }

    Engine engine_;
    std::shared_ptr<Runtime> runtime_;
    Log log_;
    std::optional<std::filesystem::path> folder_;
    int64_t max_accepted_;
    std::vector<std::vector<int>> hot_;
    std::vector<std::vector<uint8_t>> owner_table_;
    uint64_t moves_ = 0;  // counts swaps, losses and returns, each of which changes those two
    uint64_t device_memory_ = 0;
    Stopwatch since_memory_, since_saving_;
    bool queries_memory_ = !runtime_->main.spec().is_host();

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<std::shared_ptr<ScheduledRequest>> arrived_;
    int64_t accepted_ = 0;  // requests that are running or waiting
    uint64_t rejected_ = 0;
    bool draining_ = false;
    Statistics published_;

    std::unique_ptr<kv::PrefixCache> cache_;
    SchedulerCore core_;
};

Scheduler::Scheduler(Engine& engine, const ServingOptions& options) {
    check(options);
    implementation_ = std::make_unique<Implementation>(engine, engine.runtime_, options);
}

Scheduler::~Scheduler() = default;

Ticket Scheduler::submit(Job job, std::shared_ptr<Listener> listener) {
    return implementation_->submit(std::move(job), std::move(listener));
}

Statistics Scheduler::statistics() const { return implementation_->statistics(); }
void Scheduler::drain() { implementation_->drain(); }
void Scheduler::run() { implementation_->run(); }
bool Scheduler::advance() { return implementation_->advance(); }

}  // namespace tandem::engine
