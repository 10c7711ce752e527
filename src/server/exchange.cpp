#include "server/exchange.h"

#include <nlohmann/json.hpp>

#include <deque>

#include "base/error.h"
#include "base/format.h"
#include "engine/stopwatch.h"
#include "server/min_tokens.h"
#include "server/reply_listener.h"

namespace tandem::server {
namespace {

const char* describe_finish(const Ending& ending) {
    switch (ending.finish) {
        case Finish::StopString: return "a stop string";
        case Finish::Calls: return "tool calls";
        case Finish::Length: return "the limit";
        case Finish::End: break;
    }
    return ending.within_reasoning ? "the end token inside its reasoning, so it has no content; see --close-reasoning"
                                   : "the end token";
}

class Exchange final : public Watcher, public std::enable_shared_from_this<Exchange> {
public:
    Exchange(Service& service, HttpRequest http, std::shared_ptr<Channel> channel)
        : service_(service), http_(std::move(http)), channel_(std::move(channel)) {}

    void start(const Translator& translate) {
        channel_->watch(shared_from_this());
        channel_->offload([self = shared_from_this(), translate, body = std::move(http_.body)] {
            const auto prepared = std::make_shared<Prepared>();
            try {
                self->prepare(translate, body, *prepared);
            } catch (const text::TooManyTokens&) {
                const ServedModel& model = self->service_.model;
                prepared->refusal =
                    context_overflow(dialect_of(self->http_), model.max_counted_tokens(), model.context, false);
            } catch (const std::exception&) {
                prepared->refusal = current_error();
            }
            self->channel_->post([self, prepared] { self->begin(std::move(*prepared)); });
        });
    }

    void on_silence() override {
        writer_->heartbeat();
        flush();
    }

    void on_disconnect() override {
        if (writer_) service_.log(writer_->id() + ": the client left");
        abandon();
    }

    void on_shutdown() override { fail_with(shutting_down()); }

private:
    struct Submission {
        engine::Job job;
        std::shared_ptr<engine::Listener> listener;
    };

    struct Prepared {
        std::unique_ptr<ReplyWriter> writer;
        std::deque<Submission> submissions;
        int choices = 1;  // for each prompt
        bool streams = false, probes = false;
        std::optional<ApiError> refusal;
    };

    // This runs on a worker thread.
    void prepare(const Translator& translate, const std::string& body, Prepared& prepared) {
        const ServedModel& model = service_.model;
        auto [request, writer] = translate(parse_json(body), model);
        prepared.writer = std::move(writer);
        prepared.streams = request.streams;
        prepared.probes = request.probes;
        prepared.choices = request.choices;
        if (std::max<size_t>(request.prompts.size(), 1) * request.choices * request.job.biases.size() > max_biases)
            refuse("logit_bias has more than {} entries for all prompts together", max_biases);
        if (request.conversation)
            return add_choices(request,
                               text::render_prompt(model.tokenizer, *request.conversation, model.checkpoint,
                                                   model.max_counted_tokens()),
                               prepared);
        for (std::vector<Token>& ids : request.prompts) {
            text::Prompt prompt;
            prompt.ids = std::move(ids);
            prompt.end_tokens = {model.tokenizer.eos()};
            add_choices(request, prompt, prepared);
        }
    }

    // The scheduler lets the later choices wait for the first one's prefill, and take it from the cache.
    void add_choices(const Request& request, const text::Prompt& prompt, Prepared& prepared) {
        for (int i = 0; i < request.choices; ++i) {
            add_submission(request, prompt, prepared);
            prepared.submissions.back().job.sampling.seed += i;
        }
    }

    // This runs on a worker thread.
    void add_submission(const Request& request, const text::Prompt& prompt, Prepared& prepared) {
        const ServedModel& model = service_.model;
        if (prompt.ids.size() > size_t(model.context))
            throw context_overflow(dialect_of(http_), prompt.ids.size(), model.context);
        const auto choice = int(prepared.submissions.size());
        engine::Job job = request.job;
        job.name = prepared.writer->id() +
                   (request.prompts.size() > 1 || request.choices > 1 ? fmt::format("[{}]", choice) : "");
        job.prompt = prompt.ids;
        job.shared_length = prompt.system_length;
        job.message_starts = prompt.message_starts;
        if (!request.ignores_end) job.end_tokens = prompt.end_tokens;
        if (request.conversation)
            job.guide = service_.guides.make(*request.conversation, prompt, request.thinking_rules);
        job.guide = with_min_tokens(job.guide, job.end_tokens, request.min_tokens);
        if (service_.options.logs_prompts)
            service_.log(
                fmt::format("{}: prompt: {}", job.name, printable(model.tokenizer.decode(job.prompt), SIZE_MAX)));
        ReplyListener::Outlets outlets{on_network_thread(&Exchange::on_update),
                                       on_network_thread(&Exchange::on_ending)};
        prepared.submissions.push_back(
            {std::move(job), std::make_shared<ReplyListener>(model.tokenizer, request, prompt, choice, outlets)});
    }

    // Returns a callback that passes its event to the network thread. It holds the exchange weakly, because only
    // the connection needs to keep it alive.
    template <class Event>
    std::function<void(Event)> on_network_thread(void (Exchange::*receive)(const Event&)) {
        return [weak = weak_from_this(), channel = channel_, receive](Event event) {
            channel->post([weak, receive, event = std::move(event)] {
                if (const auto self = weak.lock(); self && !self->over_) (*self.*receive)(event);
            });
        };
    }

    void begin(Prepared prepared) {
        if (over_) return;
        writer_ = std::move(prepared.writer);
        if (prepared.refusal) {
            if (writer_ && writer_->streams_refusal(*prepared.refusal)) open(true, 0);
            return fail_with(*prepared.refusal);
        }
        waiting_ = std::move(prepared.submissions);
        choices_ = prepared.choices;
        const auto prompt_tokens = int(waiting_.front().job.prompt.size());
        if (prepared.probes && engine_is_full()) {
            open(false, prompt_tokens);
            waiting_.clear();
            ++running_;
            return on_ending({.finish = Finish::Length, .usage = {.prompt = prompt_tokens}});
        }
        submit();
        if (!over_) open(prepared.streams, prompt_tokens);
    }

    [[nodiscard]] bool engine_is_full() const {
        const engine::Statistics now = service_.scheduler.load()->statistics();
        return now.running + now.waiting >= service_.plan.sequences;
    }

    void open(bool streams, int prompt_tokens) {
        streaming_ = streams;
        if (streams) channel_->open_stream();
        writer_->open(prompt_tokens);
        flush();
    }

    // A list of prompts takes no more of the queue than the engine can run at once.
    void submit() {
        try {
            for (; !waiting_.empty() && running_ < service_.plan.sequences; ++running_) {
                const Submission& next = waiting_.front();
                tickets_.push_back(service_.scheduler.load()->submit(next.job, next.listener));
                waiting_.pop_front();
            }
        } catch (const engine::QueueFull& full) {
            if (running_ == 0)
                fail_with(service_.draining ? shutting_down() : ApiError(429, full.what(), "queue_full"));
        } catch (const std::exception&) {
            fail_with(current_error());
        }
    }

    void on_update(const Update& update) {
        if (!std::exchange(answering_, true)) service_.first_token.add(clock_.seconds());
        writer_->update(update);
        flush();
    }

    void on_ending(const Ending& ending) {
        if (!ending.usage.engine.error.empty()) return fail_with({500, ending.usage.engine.error});
        --running_;
        Usage usage = ending.usage;
        if (ending.choice % choices_ != 0) usage.prompt = usage.engine.cached = 0;  // a prompt counts once
        total_.add(usage);
        writer_->end(ending);
        flush();
        if (!over_) submit();
        if (over_ || running_ > 0) return;

        service_.duration.add(clock_.seconds());
        service_.log(fmt::format("{}: {} prompt tokens, {} cached, in {:.2f} s; {} generated at {:.1f} tok/s, until {}",
                                 writer_->id(), total_.prompt, total_.engine.cached, total_.engine.prefill_seconds,
                                 total_.engine.generated, total_.decode_rate(), describe_finish(ending)));
        writer_->close(total_);
        flush();
        over_ = true;
        streaming_ ? channel_->end_stream(false) : channel_->respond({.body = writer_->take()});
    }

    void fail_with(const ApiError& error) {
        abandon();
        HttpResponse response = refuse_request(service_, http_, error);
        if (!streaming_) return channel_->respond(std::move(response));
        writer_->fail(error);
        flush();
        channel_->end_stream(true);
    }

    void abandon() {
        over_ = true;
        for (const engine::Ticket& ticket : tickets_) ticket.cancel();
    }

    void flush() {
        if (streaming_) channel_->send(writer_->take());
    }

    Service& service_;
    HttpRequest http_;
    const std::shared_ptr<Channel> channel_;
    const engine::Stopwatch clock_;

    std::unique_ptr<ReplyWriter> writer_;
    std::deque<Submission> waiting_;
    std::vector<engine::Ticket> tickets_;
    int running_ = 0, choices_ = 1;
    Usage total_;
    bool streaming_ = false, answering_ = false, over_ = false;
};

}  // namespace

void start_exchange(Service& service, const Translator& translate, HttpRequest request,
                    std::shared_ptr<Channel> channel) {
    std::make_shared<Exchange>(service, std::move(request), std::move(channel))->start(translate);
}

HttpResponse refuse_request(const Service& service, const HttpRequest& request, const ApiError& error) {
    const std::string asked = request.method.empty() ? "a request" : printable(request.method + " " + request.path);
    service.log(fmt::format("{}: {}", asked, describe(error, service.options.logs_prompts)));
    return error_response(dialect_of(request), error);
}

}  // namespace tandem::server
