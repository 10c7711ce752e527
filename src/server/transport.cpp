#include "server/transport.h"

#include <utility>  // Boost 1.74 needs it first

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <array>
#include <atomic>
#include <set>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/format.h"

namespace tandem::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using Tcp = asio::ip::tcp;

// Parsing and tokenizing take time and memory in proportion to the body. Each range of sizes has its own queue and
// workers, so small requests pass large ones, and few large ones are worked on at once.
struct Lane {
    size_t max_body_bytes;
    int workers;
};
constexpr std::array lanes{Lane{256 << 10, 4}, Lane{4 << 20, 2}, Lane{SIZE_MAX, 1}};

constexpr double linger_seconds = 5;
constexpr double farewell_seconds = 2;

Clock::duration duration_of(double seconds) {
    return std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// Runs one task at a given time. Setting it again, or clearing it, drops the earlier task even if that is already due.
class Alarm {
public:
    explicit Alarm(asio::io_context& context) : timer_(context) {}

    // The task must keep the alarm alive.
    void set(double seconds, std::function<void()> task) {
        timer_.expires_after(duration_of(seconds));
        timer_.async_wait([this, turn = ++turn_, task = std::move(task)](error_code error) {
            if (!error && turn == turn_) task();
        });
    }
    void clear() {
        ++turn_;
        timer_.cancel();
    }

private:
    asio::steady_timer timer_;
    uint64_t turn_ = 0;
};

HttpRequest describe_request(const http::request<http::string_body>& message) {
    const std::string target(message.target());
    HttpRequest request{.method = std::string(message.method_string()), .path = target.substr(0, target.find('?'))};
    for (const auto& field : message) {
        std::string& value = request.headers[lower_case({field.name_string().data(), field.name_string().size()})];
        value.append(value.empty() ? "" : ", ").append(field.value().data(), field.value().size());
    }
    return request;
}

}  // namespace

class Transport::Network {
public:
    Network(const std::string& host, int port, const Limits& chosen, Log logger);

    void start(Site& served);
    void finish();
    void post(std::function<void()> task) { asio::post(context, std::move(task)); }
    void offload(size_t body_bytes, std::function<void()> work);
    void interrupt_after(double seconds);
    void forget(const std::shared_ptr<Connection>& connection);

    const Limits limits;
    const Log log;
    asio::io_context context;
    Tcp::endpoint address;
    Site* site = nullptr;
    std::set<std::shared_ptr<Connection>> connections;
    std::map<int, uint64_t> responses;
    bool finishing = false;

private:
    void run(asio::io_context& queue) const;
    void accept();
    void for_each_connection(void (Connection::*action)());

    struct WorkQueue {
        asio::io_context tasks;
        asio::executor_work_guard<asio::io_context::executor_type> expects_work{tasks.get_executor()};
    };

    std::array<WorkQueue, lanes.size()> slow_work_;
    Tcp::acceptor acceptor_{context};
    Alarm accept_again_{context}, shutdown_{context};
    std::thread thread_;
    std::vector<std::thread> workers_;
};

// A read is always pending, so a client that leaves is noticed at once, whatever its request is waiting for.
class Transport::Connection final : public Channel, public std::enable_shared_from_this<Connection> {
public:
    Connection(Network& network, Tcp::socket socket)
        : network_(network),
          socket_(std::move(socket)),
          deadline_(network.context),
          stall_(network.context),
          beat_(network.context) {}

    void start(bool admitted) {
        error_code ignored;
        socket_.set_option(Tcp::no_delay(true), ignored);
        expect_request(network_.limits.timeout);
        if (!admitted) turn_away(503, fmt::format("there are more than {} connections", network_.limits.connections));
        read();
    }

    void interrupt() {
        if (const std::shared_ptr<Watcher> watcher = watcher_) watcher->on_shutdown();
    }

    void close_when_sent() {
        keep_alive_ = false;
        interrupt();
        if (phase_ != Phase::Sending) close();
    }

    void close() {
        if (closed_.exchange(true)) return;
        phase_ = Phase::Closed;
        error_code ignored;
        socket_.close(ignored);
        for (Alarm* alarm : {&deadline_, &stall_, &beat_}) alarm->clear();
        network_.forget(shared_from_this());
        if (const std::shared_ptr<Watcher> watcher = std::exchange(watcher_, nullptr)) watcher->on_disconnect();
    }

    void post(std::function<void()> task) override { network_.post(guarded(std::move(task))); }

    void offload(std::function<void()> work) override {
        network_.offload(body_bytes_, [self = shared_from_this(), work = std::move(work)] {
            if (!self->closed_) work();
        });
    }

    void watch(std::shared_ptr<Watcher> watcher) override { watcher_ = std::move(watcher); }

    void respond(HttpResponse response) override {
        if (closed_) return;
        if (response.status != 204) {
            response.headers["Content-Type"] = response.type;
            response.headers["Content-Length"] = std::to_string(response.body.size());
        }
        queue_header(response.status, std::move(response.headers));
        if (request_.method != "HEAD") queued_ += response.body;
        complete();
    }

    void open_stream() override {
        if (closed_) return;
        // The second header keeps nginx from holding events back.
        Headers headers{{"Content-Type", "text/event-stream; charset=utf-8"}, {"X-Accel-Buffering", "no"}};
        if (speaks_1_1_) headers["Transfer-Encoding"] = "chunked";
        queue_header(200, std::move(headers));
        write();
        expect_events();
    }

    void send(std::string_view events) override {
        if (closed_ || events.empty()) return;
        if (queued_.size() > max_unsent_bytes) return drop_reader();
        queued_ += speaks_1_1_ ? fmt::format("{:x}\r\n{}\r\n", events.size(), events) : std::string(events);
        write();
        expect_events();
    }

    void end_stream(bool then_close) override {
        if (closed_) return;
        if (speaks_1_1_) queued_ += "0\r\n\r\n";
        if (then_close) keep_alive_ = false;
        complete();
    }

private:
    enum class Phase { Idle, Header, Body, Answering, Sending, Lingering, Closed };

    // A failure ends its own connection and no other.
    std::function<void()> guarded(std::function<void()> task) {
        return [self = shared_from_this(), task = std::move(task)] {
            try {
                task();
            } catch (const std::exception& error) {
                self->network_.log(fmt::format("closed a connection: {}", error.what()));
                self->close();
            }
        };
    }

    [[nodiscard]] bool reading_request() const { return phase_ <= Phase::Body; }

    void expect_request(double patience) {
        phase_ = Phase::Idle;
        request_ = {};
        common_headers_.clear();
        parser_.emplace();
        parser_->header_limit(max_header_bytes);
        // The body's limit is checked here, where the refusal can be worded for the path.
        parser_->body_limit(UINT64_MAX);
        deadline_.set(patience, guarded([this] { close(); }));
    }

    void read() {
        // Pipelined requests beyond this much buffered input wait in the socket.
        if (closed_ || reading_ || input_.size() > max_header_bytes) return;
        reading_ = true;
        socket_.async_read_some(asio::buffer(arrived_), [self = shared_from_this()](error_code error, size_t size) {
            self->guarded([&] { self->on_read(error, size); })();
        });
    }

    void on_read(error_code error, size_t size) {
        reading_ = false;
        if (error) {
            // A client that only closed its sending side can still read an answer that is complete.
            peer_finished_ = true;
            if (phase_ != Phase::Sending) close();
            return;
        }
        if (reading_request() || keep_alive_) input_.append(arrived_.data(), size);
        if (reading_request()) parse();
        read();
    }

    void parse() {
        if (phase_ == Phase::Idle) input_.erase(0, input_.find_first_not_of("\r\n"));
        while (reading_request() && !input_.empty()) {
            if (phase_ == Phase::Idle) {
                phase_ = Phase::Header;
                expect_bytes(network_.limits.timeout);
            }
            error_code error;
            input_.erase(0, parser_->put(asio::buffer(input_), error));
            const bool needs_more = error == http::error::need_more;
            if (error == http::error::header_limit || (needs_more && input_.size() > max_header_bytes))
                return turn_away(431, fmt::format("the header is larger than {}", format_bytes(max_header_bytes)));
            if (error && !needs_more) return turn_away(400, "this is not valid HTTP: " + error.message());
            if (phase_ == Phase::Header && parser_->is_header_done()) on_header();
            if (phase_ == Phase::Body) on_body();
            if (needs_more) return;
        }
    }

    void on_header() {
        request_ = describe_request(parser_->get());
        common_headers_ = network_.site->headers_for(request_);
        speaks_1_1_ = parser_->get().version() >= 11;
        keep_alive_ = speaks_1_1_ && parser_->get().keep_alive();
        if (std::optional<HttpResponse> answer = network_.site->screen(request_)) {
            if (!parser_->is_done()) keep_alive_ = false;
            return respond(std::move(*answer));
        }
        if (parser_->content_length().value_or(0) > network_.limits.body) return refuse_size();
        if (const std::string_view coding = request_.header("content-encoding");
            !coding.empty() && coding != "identity")
            return turn_away(415, "Content-Encoding is not supported: send the body uncompressed");
        if (speaks_1_1_ && lower_case(request_.header("expect")) == "100-continue") {
            queued_ += "HTTP/1.1 100 Continue\r\n\r\n";
            write();
        }
        phase_ = Phase::Body;
        body_start_ = Clock::now();
        parser_->eager(true);
    }

    void on_body() {
        std::string& body = parser_->get().body();
        if (body.size() > network_.limits.body) return refuse_size();
        if (!parser_->is_done()) {
            const double spent = std::chrono::duration<double>(Clock::now() - body_start_).count();
            return expect_bytes(network_.limits.timeout + std::min(0.0, double(body.size()) / min_body_rate - spent));
        }
        phase_ = Phase::Answering;
        deadline_.clear();
        HttpRequest whole = request_;
        body_bytes_ = body.size();
        whole.body = std::move(body);
        network_.site->handle(std::move(whole), shared_from_this());
    }

    void expect_bytes(double seconds) {
        deadline_.set(seconds, guarded([this] { turn_away(408, "the request arrived too slowly"); }));
    }

    void expect_events() {
        beat_.set(network_.limits.heartbeat, guarded([this] {
                      if (const std::shared_ptr<Watcher> watcher = watcher_) watcher->on_silence();
                  }));
    }

    void refuse_size() { turn_away(413, "the body is larger than " + format_bytes(network_.limits.body)); }

    void turn_away(int status, const std::string& message) {
        keep_alive_ = false;
        respond(network_.site->refusal(request_, status, message));
    }

    void drop_reader() {
        network_.log("closed a connection whose client does not read its answer");
        close();
    }

    void queue_header(int status, Headers headers) {
        ++network_.responses[status];
        headers.merge(common_headers_);
        if (!keep_alive_) headers["Connection"] = "close";
        queued_ += fmt::format("HTTP/1.1 {} {}\r\n", status, std::string(http::obsolete_reason(http::status(status))));
        for (const auto& [name, value] : headers) queued_ += fmt::format("{}: {}\r\n", name, value);
        queued_ += "\r\n";
    }

    void complete() {
        phase_ = Phase::Sending;
        watcher_.reset();
        parser_.reset();
        deadline_.clear();
        beat_.clear();
        write();
    }

    void write() {
        if (writing_) return;
        if (sent_ == leaving_.size()) {
            leaving_ = std::exchange(queued_, {});
            sent_ = 0;
        }
        if (leaving_.empty()) {
            leaving_.shrink_to_fit();
            stall_.clear();
            if (phase_ == Phase::Sending) post([this] { on_sent(); });
            return;
        }
        writing_ = true;
        stall_.set(network_.limits.timeout, guarded([this] { drop_reader(); }));
        socket_.async_write_some(asio::buffer(leaving_) + sent_,
                                 [self = shared_from_this()](error_code error, size_t size) {
                                     self->guarded([&] { self->on_written(error, size); })();
                                 });
    }

    void on_written(error_code error, size_t size) {
        if (error || closed_) return close();
        writing_ = false;
        sent_ += size;
        write();
    }

    void on_sent() {
        if (closed_ || peer_finished_ || network_.finishing) return close();
        if (keep_alive_) {
            expect_request(idle_seconds);
            parse();
            return read();
        }
        // Closing with unread input would reset the connection, and the client could lose the answer.
        phase_ = Phase::Lingering;
        error_code ignored;
        socket_.shutdown(Tcp::socket::shutdown_send, ignored);
        deadline_.set(linger_seconds, guarded([this] { close(); }));
        input_.clear();
        read();
    }

    Network& network_;
    Tcp::socket socket_;
    Alarm deadline_, stall_, beat_;
    Phase phase_ = Phase::Idle;
    std::atomic<bool> closed_ = false;
    bool speaks_1_1_ = true, keep_alive_ = false, peer_finished_ = false;

    std::array<char, 16 << 10> arrived_{};
    std::string input_;
    std::optional<http::request_parser<http::string_body>> parser_;
    Clock::time_point body_start_;
    size_t body_bytes_ = 0;
    HttpRequest request_;  // without its body
    Headers common_headers_;
    std::shared_ptr<Watcher> watcher_;

    std::string leaving_, queued_;
    size_t sent_ = 0;  // of `leaving_`
    bool reading_ = false, writing_ = false;
};

Transport::Network::Network(const std::string& host, int port, const Limits& chosen, Log logger)
    : limits(chosen), log(std::move(logger)) {
    try {
        const auto found = Tcp::resolver(context).resolve(host, std::to_string(port), Tcp::resolver::passive);
        address = found.begin()->endpoint();
        // If a name has both kinds of address, the IPv4 one is bound, because every client tries it.
        for (const auto& entry : found)
            if (!address.address().is_v4() && entry.endpoint().address().is_v4()) address = entry.endpoint();
        acceptor_ = Tcp::acceptor(context, address);
        address = acceptor_.local_endpoint();
    } catch (const boost::system::system_error& error) {
        refuse("cannot listen on {} port {}: {}; see --host and --port", printable(host), port, error.code().message());
    }
}

void Transport::Network::run(asio::io_context& queue) const {
    while (!queue.stopped()) {
        try {
            queue.run();
        } catch (const std::exception& error) {
            log(fmt::format("the server went on after an error: {}", error.what()));
        }
    }
}

void Transport::Network::start(Site& served) {
    site = &served;
    accept();
    thread_ = std::thread([this] { run(context); });
    for (size_t lane = 0; lane < lanes.size(); ++lane)
        for (int i = 0; i < lanes[lane].workers; ++i)
            workers_.emplace_back([this, lane] { run(slow_work_[lane].tasks); });
}

void Transport::Network::offload(size_t body_bytes, std::function<void()> work) {
    size_t lane = 0;
    while (body_bytes > lanes[lane].max_body_bytes) ++lane;
    asio::post(slow_work_[lane].tasks, std::move(work));
}

void Transport::Network::accept() {
    acceptor_.async_accept([this](error_code error, Tcp::socket socket) {
        if (finishing) return;
        // The likeliest cause is a lack of file descriptors. The client waits in the backlog until the retry.
        if (error) return accept_again_.set(0.1, [this] { accept(); });
        accept();
        // Refusing a connection takes resources too, so far beyond the limit a socket is closed without a response.
        const auto open = int(connections.size());
        if (open >= 2 * limits.connections) return;
        const auto connection = std::make_shared<Connection>(*this, std::move(socket));
        connections.insert(connection);
        connection->start(open < limits.connections);
    });
}

void Transport::Network::for_each_connection(void (Connection::*action)()) {
    for (const auto& connection : std::vector(connections.begin(), connections.end())) (*connection.*action)();
}

void Transport::Network::interrupt_after(double seconds) {
    post([this, seconds] {
        if (!finishing) shutdown_.set(seconds, [this] { for_each_connection(&Connection::interrupt); });
    });
}

void Transport::Network::forget(const std::shared_ptr<Connection>& connection) {
    connections.erase(connection);
    if (finishing && connections.empty()) shutdown_.clear();
}

void Transport::Network::finish() {
    if (!thread_.joinable()) return;
    post([this] {
        finishing = true;
        error_code ignored;
        acceptor_.close(ignored);
        accept_again_.clear();
        shutdown_.set(connections.empty() ? 0 : farewell_seconds, [this] { for_each_connection(&Connection::close); });
        for_each_connection(&Connection::close_when_sent);
    });
    thread_.join();
    for (WorkQueue& queue : slow_work_) queue.expects_work.reset();
    for (std::thread& worker : workers_) worker.join();
}

Transport::Transport(const std::string& host, int port, const Limits& limits, Log log)
    : network_(std::make_unique<Network>(host, port, limits, std::move(log))) {}

Transport::~Transport() { finish(); }

int Transport::port() const { return network_->address.port(); }

std::string Transport::url() const {
    const asio::ip::address address = network_->address.address();
    return fmt::format("http://{}:{}", address.is_v6() ? "[" + address.to_string() + "]" : address.to_string(), port());
}

bool Transport::on_loopback() const { return network_->address.address().is_loopback(); }

void Transport::start(Site& site) { network_->start(site); }

void Transport::interrupt_after(double seconds) { network_->interrupt_after(seconds); }

void Transport::finish() { network_->finish(); }

Traffic Transport::traffic() const { return {int(network_->connections.size()), network_->responses}; }

}  // namespace tandem::server
