#include "formats/hub/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <cctype>
#include <exception>

#include "base/format.h"

namespace tandem::hub {
namespace {

constexpr long connect_seconds = 15;
constexpr long stall_seconds = 60;
constexpr long buffer_bytes = 512 << 10;

class Curl {
    static void* load() {
        for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
            if (void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
        }
        fail("downloads need libcurl (the package libcurl4): {}", dlerror());
    }

    template <class Function>
    Function* find(const char* name) const {
        void* function = dlsym(library_, name);
        if (function == nullptr) fail("this libcurl lacks {}", name);
        return reinterpret_cast<Function*>(function);
    }

    void* library_ = load();

public:
    decltype(&curl_easy_init) init = find<decltype(curl_easy_init)>("curl_easy_init");
    decltype(&curl_easy_cleanup) cleanup = find<decltype(curl_easy_cleanup)>("curl_easy_cleanup");
    decltype(&curl_easy_reset) reset = find<decltype(curl_easy_reset)>("curl_easy_reset");
    decltype(&curl_easy_setopt) set = find<decltype(curl_easy_setopt)>("curl_easy_setopt");
    decltype(&curl_easy_getinfo) get = find<decltype(curl_easy_getinfo)>("curl_easy_getinfo");
    decltype(&curl_easy_perform) perform = find<decltype(curl_easy_perform)>("curl_easy_perform");
    decltype(&curl_easy_strerror) describe = find<decltype(curl_easy_strerror)>("curl_easy_strerror");
};

const Curl& curl() {
    static const Curl library;
    return library;
}

// libcurl is C, so an exception waits here until it has returned.
struct Transfer {
    CURL* handle;
    const BodySink& sink;
    HttpResponse response{};
    std::exception_ptr error{};

    static size_t take_header(char* data, size_t /*one*/, size_t size, Transfer* self) {
        std::string_view line(data, size);
        // A proxy's answer, or an interim one, comes first.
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
        try {
            if (self->response.status / 100 == 2) self->sink(self->response, {data, size});
            return size;
        } catch (...) {
            self->error = std::current_exception();
            return 0;
        }
    }
};

}  // namespace

std::string HttpResponse::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient() : handle_(curl().init(), curl().cleanup) {
    if (!handle_) fail("cannot start libcurl");
}

HttpResponse HttpClient::send(const std::string& url, const std::vector<std::string>& headers, const BodySink& sink) {
    if (!url.starts_with("https://") && !url.starts_with("http://"))
        fail("the hub points to an address that is not HTTP");
    std::vector<curl_slist> list(headers.size());
    for (size_t i = 0; i < list.size(); ++i) {
        list[i] = {const_cast<char*>(headers[i].c_str()), i + 1 < list.size() ? &list[i + 1] : nullptr};
    }
    CURL* const handle = handle_.get();
    Transfer transfer{handle, sink};
    const auto set = [&](CURLoption option, auto value) { curl().set(handle, option, value); };
    curl().reset(handle);
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_NOBODY, sink ? 0L : 1L);
    set(CURLOPT_HTTPHEADER, list.empty() ? nullptr : list.data());
    set(CURLOPT_USERAGENT, "tandem");
    set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, stall_seconds);
    set(CURLOPT_BUFFERSIZE, buffer_bytes);
    set(CURLOPT_HEADERFUNCTION, &Transfer::take_header);
    set(CURLOPT_HEADERDATA, &transfer);
    set(CURLOPT_WRITEFUNCTION, &Transfer::take_body);
    set(CURLOPT_WRITEDATA, &transfer);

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

}  // namespace tandem::hub
