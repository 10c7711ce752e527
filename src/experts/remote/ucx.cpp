#include "experts/remote/ucx.h"

#include <dlfcn.h>
#include <netdb.h>
#include <poll.h>
#include <ucp/api/ucp.h>

#include <charconv>
#include <cstring>
#include <deque>
#include <thread>

#include "base/error.h"
#include "base/format.h"

namespace tandem::experts::remote {
namespace transport {

using LinkClock = std::chrono::steady_clock;

// The gaps within a step are shorter than this, so a link spins through them and sleeps when the engine is idle.
constexpr std::chrono::microseconds spinning_time{2000};
constexpr milliseconds longest_sleep{50}, closing_time{200};
// A longer gap between two looks means that this process was suspended, which is not the other side's silence.
constexpr milliseconds longest_look{200};

#define TANDEM_UCX(name) decltype(&::name) name = find<decltype(::name)>(#name)

class Ucx {
    // UCX reads these when it is loaded. It would otherwise take over signals, patch the allocator and log to standard
    // output. A user's own values stay.
    static void* load() {
        for (const auto& [name, value] : {std::pair("UCX_ERROR_SIGNALS", ""),
                                          {"UCX_DEBUG_SIGNO", "0"},
                                          {"UCX_MEM_EVENTS", "n"},
                                          {"UCX_LOG_FILE", "stderr"},
                                          {"UCX_LOG_LEVEL", "fatal"},
                                          {"UCX_TCP_TX_SEG_SIZE", "256K"},
                                          {"UCX_TCP_RX_SEG_SIZE", "256K"},
                                          {"UCX_TCP_CM_REUSEADDR", "y"},
                                          {"UCX_TLS", "^sm"}})
            setenv(name, value, 0);
        void* library = dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
        if (library == nullptr) refuse("workers need UCX (the package libucx0): {}", dlerror());
        return library;
    }

    template <class Function>
    Function* find(const char* name) const {
        void* function = dlsym(library_, name);
        if (function == nullptr) refuse("this UCX lacks {}", name);
        return reinterpret_cast<Function*>(function);
    }

    void* library_ = load();

public:
    TANDEM_UCX(ucs_status_string);
    TANDEM_UCX(ucp_config_read);
    TANDEM_UCX(ucp_config_modify);
    TANDEM_UCX(ucp_config_release);
    TANDEM_UCX(ucp_init_version);
    TANDEM_UCX(ucp_cleanup);
    TANDEM_UCX(ucp_worker_create);
    TANDEM_UCX(ucp_worker_destroy);
    TANDEM_UCX(ucp_worker_progress);
    TANDEM_UCX(ucp_worker_get_efd);
    TANDEM_UCX(ucp_worker_arm);
    TANDEM_UCX(ucp_listener_create);
    TANDEM_UCX(ucp_listener_query);
    TANDEM_UCX(ucp_listener_reject);
    TANDEM_UCX(ucp_listener_destroy);
    TANDEM_UCX(ucp_ep_create);
    TANDEM_UCX(ucp_ep_close_nbx);
    TANDEM_UCX(ucp_stream_send_nbx);
    TANDEM_UCX(ucp_stream_recv_nbx);
    TANDEM_UCX(ucp_request_check_status);
    TANDEM_UCX(ucp_request_free);
};

#undef TANDEM_UCX

const Ucx& ucx() {
    static const Ucx library;
    return library;
}

void check_status(ucs_status_t status, std::string_view doing) {
    if (status != UCS_OK) fail("UCX cannot {}: {}", doing, ucx().ucs_status_string(status));
}

class Resolved {
public:
    explicit Resolved(const Address& address) {
        addrinfo hints{}, *found = nullptr;
        hints.ai_socktype = SOCK_STREAM;
        if (const int status = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
            status != 0)
            fail("the host {} is not known: {}", printable(address.host), gai_strerror(status));
        all_.reset(found);
        // A worker listens on 127.0.0.1 by default, so "localhost" must mean that too.
        for (chosen_ = found; chosen_->ai_family != AF_INET && chosen_->ai_next != nullptr;) chosen_ = chosen_->ai_next;
    }

    [[nodiscard]] ucs_sock_addr_t for_ucx() const { return {chosen_->ai_addr, chosen_->ai_addrlen}; }
    [[nodiscard]] bool is_loopback() const {
        if (chosen_->ai_family == AF_INET6)
            return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(chosen_->ai_addr)->sin6_addr);
        return ntohl(reinterpret_cast<const sockaddr_in*>(chosen_->ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    }

private:
    std::unique_ptr<addrinfo, void (*)(addrinfo*)> all_{nullptr, freeaddrinfo};
    const addrinfo* chosen_ = nullptr;
};

using Context = std::shared_ptr<ucp_context>;

// UCX listens on every network device that it may use, so a link on loopback is given only that.
Context open_context(bool on_loopback) {
    ucp_config_t* config = nullptr;
    check_status(ucx().ucp_config_read(nullptr, nullptr, &config), "read its settings");
    const std::unique_ptr<ucp_config_t, decltype(ucx().ucp_config_release)> owned(config, ucx().ucp_config_release);
    if (on_loopback) check_status(ucx().ucp_config_modify(config, "NET_DEVICES", "lo"), "keep to loopback");
    ucp_params_t parameters{};
    parameters.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
    parameters.features = UCP_FEATURE_STREAM | UCP_FEATURE_WAKEUP;
    parameters.mt_workers_shared = 1;
    ucp_context_h context = nullptr;
    check_status(ucx().ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &parameters, config, &context), "start");
    return {context, ucx().ucp_cleanup};
}

// What UCX calls a worker: the state of one thread's communication.
class Engine {
public:
    explicit Engine(Context context) : context_(std::move(context)) {
        ucp_worker_params_t parameters{};
        parameters.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
        parameters.thread_mode = UCS_THREAD_MODE_SERIALIZED;
        ucp_worker_h worker = nullptr;
        check_status(ucx().ucp_worker_create(context_.get(), &parameters, &worker), "open its transports");
        handle_.reset(worker, ucx().ucp_worker_destroy);
        check_status(ucx().ucp_worker_get_efd(worker, &events_), "watch its transports");
    }

    [[nodiscard]] ucp_worker_h handle() const { return handle_.get(); }

    // Makes progress until `is_done`, and returns false if its patience ends first.
    bool progress_until(const std::function<bool()>& is_done, milliseconds patience) const {
        LinkClock::duration waited{};
        for (LinkClock::time_point last = LinkClock::now(); !is_done();) {
            if (waited > patience) return false;
            if (ucx().ucp_worker_progress(handle()) == 0) waited < spinning_time ? std::this_thread::yield() : sleep();
            const LinkClock::time_point now = LinkClock::now();
            waited += std::min<LinkClock::duration>(now - std::exchange(last, now), longest_look);
        }
        return true;
    }

private:
    void sleep() const {
        pollfd watched{events_, POLLIN, 0};
        if (ucx().ucp_worker_arm(handle()) == UCS_OK) poll(&watched, 1, int(longest_sleep.count()));
    }

    Context context_;
    std::shared_ptr<ucp_worker> handle_;
    int events_ = -1;
};

class UcxLink final : public Link {
public:
    // The parameters say whom to connect to.
    UcxLink(Context context, ucp_ep_params_t parameters) : engine_(std::move(context)) {
        parameters.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        parameters.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        parameters.err_handler = {[](void* error, ucp_ep_h /*endpoint*/, ucs_status_t status) {
                                      *static_cast<ucs_status_t*>(error) = status;
                                  },
                                  &error_};
        check_status(ucx().ucp_ep_create(engine_.handle(), &parameters, &endpoint_), "connect");
    }
    ~UcxLink() override { close(); }

    void send(std::span<const std::byte> bytes, milliseconds patience) override {
        if (endpoint_ == nullptr) fail("the connection is closed");
        const ucp_request_param_t parameters{};
        complete(ucx().ucp_stream_send_nbx(endpoint_, bytes.data(), bytes.size(), &parameters), patience);
    }

    void receive(std::span<std::byte> bytes, milliseconds patience) override {
        if (endpoint_ == nullptr) fail("the connection is closed");
        ucp_request_param_t parameters{};
        parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        parameters.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        size_t received = 0;
        complete(ucx().ucp_stream_recv_nbx(endpoint_, bytes.data(), bytes.size(), &received, &parameters), patience);
    }

private:
    static bool has_ended(void* request) { return ucx().ucp_request_check_status(request) != UCS_INPROGRESS; }

    void complete(ucs_status_ptr_t request, milliseconds patience) {
        ucs_status_t status = UCS_PTR_STATUS(request);
        if (status == UCS_OK) return;
        if (UCS_PTR_IS_PTR(request)) {
            engine_.progress_until([&] { return has_ended(request) || error_ != UCS_OK || stops(); }, patience);
            status = ucx().ucp_request_check_status(request);
            // Closing ends the request, after which UCX no longer touches the caller's bytes.
            if (status == UCS_INPROGRESS) close();
            ucx().ucp_request_free(request);
        }
        if (status == UCS_OK) return;
        close();
        if (error_ != UCS_OK) status = error_;
        if (stops()) fail("this side has closed the connection");
        // UCX reports a peer that has closed its socket as a timeout.
        if (status == UCS_ERR_ENDPOINT_TIMEOUT || status == UCS_ERR_CONNECTION_RESET) fail("the connection has ended");
        if (status == UCS_INPROGRESS) fail("it was silent for {:.1f} s", double(patience.count()) / 1e3);
        fail("the connection failed: {}", ucx().ucs_status_string(status));
    }

    void close() {
        if (endpoint_ == nullptr) return;
        ucp_request_param_t parameters{};
        parameters.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
        parameters.flags = UCP_EP_CLOSE_FLAG_FORCE;
        void* request = ucx().ucp_ep_close_nbx(std::exchange(endpoint_, nullptr), &parameters);
        if (!UCS_PTR_IS_PTR(request)) return;
        engine_.progress_until([&] { return has_ended(request); }, closing_time);
        ucx().ucp_request_free(request);
    }

    ucs_status_t error_ = UCS_OK;
    Engine engine_;
    ucp_ep_h endpoint_ = nullptr;
};

}  // namespace transport

using transport::check_status, transport::Context, transport::Engine, transport::open_context, transport::Resolved,
    transport::ucx, transport::UcxLink;

Address Address::parse(std::string_view text) {
    const std::string_view rest = text.substr(std::min(scheme.size(), text.size()));
    const size_t colon = std::min(rest.rfind(':'), rest.size());
    std::string_view host = rest.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    uint16_t port = 0;
    const auto [end, error] = std::from_chars(rest.begin() + std::min(colon + 1, rest.size()), rest.end(), port);
    if (!text.starts_with(scheme) || host.empty() || error != std::errc() || end != rest.end() || port == 0)
        refuse("'{}' is not a worker's address, as in ucx://HOST:PORT", printable(text));
    return {std::string(host), port};
}

std::string Address::text() const {
    return fmt::format("{}{}:{}", scheme, host.find(':') != std::string::npos ? "[" + host + "]" : host, port);
}

std::unique_ptr<Link> connect(const Address& address) {
    const Resolved resolved(address);
    ucp_ep_params_t parameters{};
    parameters.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
    parameters.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    parameters.sockaddr = resolved.for_ucx();
    return std::make_unique<UcxLink>(open_context(resolved.is_loopback()), parameters);
}

struct Listener::Parts {
    explicit Parts(const Address& given)
        : address(given), resolved(given), context(open_context(resolved.is_loopback())), engine(context) {}

    Address address;
    Resolved resolved;
    Context context;
    Engine engine;
    std::deque<ucp_conn_request_h> requests;
    std::shared_ptr<ucp_listener> listener;
};

Listener::Listener(const Address& address) try : parts_(std::make_unique<Parts>(address)) {
    ucp_listener_params_t parameters{};
    parameters.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    parameters.sockaddr = parts_->resolved.for_ucx();
    parameters.conn_handler = {
        [](ucp_conn_request_h request, void* parts) { static_cast<Parts*>(parts)->requests.push_back(request); },
        parts_.get()};
    ucp_listener_h listener = nullptr;
    check_status(ucx().ucp_listener_create(parts_->engine.handle(), &parameters, &listener), "listen");
    parts_->listener.reset(listener, ucx().ucp_listener_destroy);

    ucp_listener_attr_t bound{};
    bound.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    check_status(ucx().ucp_listener_query(listener, &bound), "find its port");
    // The port is at the same place in the addresses of both families.
    parts_->address.port = ntohs(reinterpret_cast<const sockaddr_in*>(&bound.sockaddr)->sin_port);
} catch (const RunError& error) {
    refuse("cannot listen on {}: {}", printable(address.text()), error.what());
}

Listener::~Listener() {
    for (ucp_conn_request_h request : parts_->requests) ucx().ucp_listener_reject(parts_->listener.get(), request);
}

const Address& Listener::address() const { return parts_->address; }
bool Listener::is_on_loopback() const { return parts_->resolved.is_loopback(); }

std::unique_ptr<Link> Listener::accept(milliseconds patience) {
    if (!parts_->engine.progress_until([this] { return !parts_->requests.empty(); }, patience)) return nullptr;
    ucp_ep_params_t parameters{};
    parameters.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    parameters.conn_request = parts_->requests.front();
    parts_->requests.pop_front();
    return std::make_unique<UcxLink>(parts_->context, parameters);
}

}  // namespace tandem::experts::remote
