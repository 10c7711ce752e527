#include "base/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <cctype>
#include <exception>

#include "base/format.h"

namespace tandem {
namespace {

constexpr long connect_seconds = 15;
constexpr long buffer_bytes = 512 << 10;
constexpr size_t max_error_body_bytes = 4096;

class Curl {
    static void* load() {
        for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
            if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
        }
        fail("HTTP requests need libcurl (the package libcurl4): {}", dlerror());
    }

    template <class Function>
    Function* find(const char* name) const {
        void* function = dlsym(library_, name);
        if (function == nullptr) fail("this libcurl lacks {}", name);
        return reinterpret_cast<Function*>(function);
    }

    void* library_ = load();

public:
    // curl_easy_init would do this too, but not safely when two threads make their first clients at once.
    Curl() { find<decltype(curl_global_init)>("curl_global_init")(CURL_GLOBAL_DEFAULT); }

    decltype(&curl_easy_init) init = find<decltype(curl_easy_init)>("curl_easy_init");
    decltype(&curl_easy_cleanup) cleanup = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
    decltype(&curl_easy_reset) reset = find<decltype(curl_easy_reset)>("curl_easy_reset");
    decltype(&curl_easy_setopt) set = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
    decltype(&curl_easy_getinfo) get = find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
    decltype(&curl_easy_perform) perform = find<decltype(curl_easy_perform)>("curl_easy_perform");
    decltype(&curl_easy_strerror) describe = find<decltype(curl_easy_strerror)>("curl_easy_strerror");
    decltype(&curl_getdate) read_date = find<decltype(curl_getdate)>("curl_getdate");
};

const Curl& curl() {
    static const Curl library;
    return library;
}

// The callbacks of one request. An exception cannot cross libcurl's C frames, so it is stored until libcurl returns.
struct Transfer {
    CURL* handle;
    const BodySink& sink;
    const std::function<void()>& poll;
    HttpResponse response{};
    std::exception_ptr error{};

    static size_t take_header(char* data, size_t /*one*/, size_t size, Transfer* self) {
        std::string_view line(data, size);
        // The headers of a proxy's response, or of a 1xx response, come first and are dropped.
        if (line.starts_with("HTTP/")) self->response.headers.clear();
        const size_t colon = line.find(':');
        if (colon == std::string_view::npos) return size;
        std::string name(line.substr(0, colon));
        for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
        line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1).substr(colon + 1);
        self->response.headers[name] = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
        return size;
    }

    static size_t take_body(char* data, size_t /*one*/, size_t size, Transfer* self) {
        curl().get(self->handle, CURLINFO_RESPONSE_CODE, &self->response.status);
        HttpResponse& response = self->response;
        if (response.status / 100 == 2) return self->guard([&] { self->sink(response, {data, size}); }) ? size : 0;
        response.error_body.append(data, std::min(size, max_error_body_bytes - response.error_body.size()));
        return size;
    }

    static int take_progress(Transfer* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
        return self->guard(self->poll) ? 0 : 1;
    }

    // Returns false if the action threw.
    bool guard(const std::function<void()>& action) {
        try {
            action();
            return true;
        } catch (...) {
            error = std::current_exception();
            return false;
        }
    }
};

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient(std::function<void()> poll) : poll_(std::move(poll)), handle_(curl().init(), curl().cleanup) {
    if (!handle_) fail("cannot start libcurl");
}

HttpResponse HttpClient::send(const HttpRequest& request, const BodySink& sink) {
    const std::string& url = request.url;
    const std::vector<std::string>& headers = request.headers;
    if (!url.starts_with("https://") && !url.starts_with("http://"))
        fail("a request was sent or redirected to an address that is not HTTP");
    std::vector<curl_slist> list(headers.size());
    for (size_t i = 0; i < list.size(); ++i) {
        list[i] = {const_cast<char*>(headers[i].c_str()), i + 1 < list.size() ? &list[i + 1] : nullptr};
    }
    CURL* const handle = handle_.get();
    Transfer transfer{handle, sink, poll_};
    const auto set = [&](CURLoption option, auto value) { curl().set(handle, option, value); };
    curl().reset(handle);
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_NOBODY, request.method == HttpRequest::Method::Head ? 1L : 0L);
    if (request.method == HttpRequest::Method::Post) {
        set(CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t(request.body.size()));
        set(CURLOPT_POSTFIELDS, request.body.data());
    }
    if (!request.uses_proxy) set(CURLOPT_PROXY, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTPHEADER, list.empty() ? nullptr : list.data());
    set(CURLOPT_USERAGENT, "tandem");
    set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, request.longest_silence);
    set(CURLOPT_BUFFERSIZE, buffer_bytes);
    set(CURLOPT_HEADERFUNCTION, &Transfer::take_header);
    set(CURLOPT_HEADERDATA, &transfer);
    set(CURLOPT_WRITEFUNCTION, &Transfer::take_body);
    set(CURLOPT_WRITEDATA, &transfer);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::take_progress);
    set(CURLOPT_XFERINFODATA, &transfer);
    set(CURLOPT_NOPROGRESS, 0L);

    const CURLcode result = curl().perform(handle);
    if (transfer.error) std::rethrow_exception(transfer.error);
    if (result != CURLE_OK) {
        // The rest of the URL may be signed, and what precedes an @ is a password.
        const std::string_view origin = origin_of(url);
        const std::string_view host = origin.substr(origin.find_last_of("/@") + 1);
        throw NetworkError(fmt::format("{}: {}", printable(host), curl().describe(result)));
    }
    const char* redirect = nullptr;
    curl().get(handle, CURLINFO_RESPONSE_CODE, &transfer.response.status);
    curl().get(handle, CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;
    return transfer.response;
}

std::optional<std::time_t> parse_http_date(const std::string& text) {
    const std::time_t time = curl().read_date(text.c_str(), nullptr);
    return time < 0 ? std::nullopt : std::optional(time);
}

std::string_view origin_of(std::string_view url) {
    return url.substr(0, url.find_first_of("/?#", url.find("://") + 3));
}

std::string percent_encode(std::string_view path) {
    std::string encoded;
    for (const unsigned char c : path) {
        const bool plain = std::isalnum(c) != 0 || std::string_view("/-._~").find(c) != std::string_view::npos;
        encoded += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
    }
    return encoded;
}

}  // namespace tandem
