#include "formats/hub/repository.h"

#include <nlohmann/json.hpp>

#include <charconv>

#include "base/format.h"
#include "base/json_field.h"
#include "formats/hub/rate_limit.h"

namespace tandem::hub {
namespace {

constexpr int max_redirects = 10;
constexpr size_t max_listing_bytes = size_t{16} << 20;
constexpr uint64_t max_file_bytes = uint64_t{1} << 44;

std::optional<uint64_t> leading_number(std::string_view text) {
    uint64_t number = 0;
    if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
    return number;
}

std::string bare_etag(std::string etag) {
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    return etag;
}

bool is_temporary(const HttpResponse& response) { return response.status >= 500 || response.status == 408; }

bool denies_access(const HttpResponse& response) {
    return response.status == 401 || response.status == 403 || response.header("x-error-code") == "RepoNotFound";
}

const char* token_advice(const Settings& settings) {
    if (settings.withholds_token) return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, so that a token is sent";
    return settings.token.empty() ? "set HF_TOKEN" : "check that your token can read it";
}

// A revision is one segment of the path, so its slashes are escaped. It has no other character that needs it.
std::string as_segment(const std::string& revision) {
    std::string segment;
    for (const char c : revision) segment += c == '/' ? "%2F" : std::string(1, c);
    return segment;
}

}  // namespace

bool is_hash(std::string_view text, size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string Repository::url_of(const std::string& revision, const std::string& file) const {
    return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, as_segment(revision), percent_encode(file));
}

HttpResponse Repository::follow_redirects(const Request& request, bool with_token) {
    const BodySink& sink = request.sink;
    std::string url = request.url;
    std::string commit;
    for (int redirects = 0; redirects <= max_redirects; ++redirects) {
        std::vector<std::string> sent = request.headers;
        sent.emplace_back("Accept-Encoding: identity");
        if (with_token && origin_of(url) == origin_of(settings_.endpoint)) {
            sent.push_back("Authorization: Bearer " + settings_.token);
        }
        HttpResponse response =
            http_.send({sink ? HttpRequest::Method::Get : HttpRequest::Method::Head, url, sent}, sink);
        if (commit.empty()) commit = response.header("x-repo-commit");
        // The redirect to a large file's storage already carries its size and checksum.
        const bool described = !sink && response.headers.contains("x-linked-size");
        if (response.redirect.empty() || described) {
            response.headers["x-repo-commit"] = commit;
            return response;
        }
        if (url.starts_with("https:") && !response.redirect.starts_with("https:")) {
            fail("the hub redirects from HTTPS to an address without it");
        }
        url = response.redirect;
    }
    fail("the hub redirects more than {} times", max_redirects);
}

// Each try starts from the hub again, because the signed address of a redirect may expire during a wait.
HttpResponse Repository::send_within_rate_limit(const Request& request, bool with_token) {
    for (int waits = 0;; ++waits) {
        HttpResponse response = follow_redirects(request, with_token);
        if (response.status != 429) return response;
        wait_out_rate_limit(response, waits, reporter_);
    }
}

// The hub rejects an expired or revoked token even for a public repository, so a denial is tried again without it.
HttpResponse Repository::send(const Request& request) {
    HttpResponse response = send_within_rate_limit(request, sends_token_);
    if (!sends_token_ || !denies_access(response)) return response;
    HttpResponse anonymous = send_within_rate_limit(request, false);
    if (denies_access(anonymous)) return response;
    if (!is_temporary(anonymous)) {
        sends_token_ = false;
        reporter_.note(fmt::format("the hub rejects your token, but {} is public; going on without the token", name_));
    }
    return anonymous;
}

void Repository::check_status(const HttpResponse& response, const std::string& revision) const {
    const long status = response.status;
    if (status < 400) return;
    if (is_temporary(response)) throw NetworkError(fmt::format("the hub answers with status {}", status));
    const std::string cause = response.header("x-error-code");
    const char* advice = token_advice(settings_);
    if (cause == "RevisionNotFound") refuse("{} has no revision {}", name_, revision);
    if (cause == "GatedRepo") refuse("{} is gated: accept its terms on the hub, and {}", name_, advice);
    if (cause == "RepoNotFound" || status == 401) {
        refuse("the hub shows no repository {}; if it is private, {}", name_, advice);
    }
    fail("the hub answers with status {} for {}", status, name_);
}

std::optional<RemoteFile> Repository::describe(const std::string& revision, const std::string& file) {
    const HttpResponse response = send({url_of(revision, file), {}, nullptr});
    const std::string cause = response.header("x-error-code");
    if (response.status == 404 && (cause.empty() || cause == "EntryNotFound")) return std::nullopt;
    check_status(response, revision);

    const auto either = [&](const char* linked, const char* own) {
        return response.header(response.headers.contains(linked) ? linked : own);
    };
    const std::string commit = response.header("x-repo-commit");
    const std::string checksum = bare_etag(either("x-linked-etag", "etag"));
    const std::optional<uint64_t> size = leading_number(either("x-linked-size", "content-length"));
    // Both hashes become file names, so they must be nothing but hashes.
    if (!is_hash(commit, 40) || !(is_hash(checksum, 64) || is_hash(checksum, 40)) || !size || *size > max_file_bytes) {
        fail("the answer for {} lacks its commit, checksum or size; is HF_ENDPOINT a hub?", printable(file));
    }
    return RemoteFile{file, is_hash(revision, 40) ? revision : commit, checksum, *size};
}

std::optional<std::vector<ListedFile>> Repository::list(const std::string& revision) {
    std::string body;
    const auto sink = [&](const HttpResponse&, std::string_view bytes) {
        if (body.append(bytes).size() > max_listing_bytes)
            fail("the listing of {} is larger than {}", name_, format_bytes(max_listing_bytes));
    };
    const HttpResponse response =
        send({fmt::format("{}/api/models/{}/revision/{}?blobs=true", settings_.endpoint, name_, as_segment(revision)),
              {},
              sink});
    if (response.status == 404 && response.header("x-error-code").empty()) return std::nullopt;
    check_status(response, revision);
    try {
        const Json listing = parse_json(body);
        std::vector<ListedFile> files;
        for (const JsonField& file : JsonField(listing)["siblings"].elements())
            files.push_back({file["rfilename"].string(),
                             file["size"].present() ? uint64_t(file["size"].integer(0, max_file_bytes)) : 0});
        return files;
    } catch (const InputError& error) {
        fail("the listing of {} cannot be read: {}; is HF_ENDPOINT a hub?", name_, error.what());
    }
}

void Repository::read(const RemoteFile& file, uint64_t offset,
                      const std::function<void(uint64_t, std::string_view)>& take) {
    std::vector<std::string> headers;
    if (offset > 0) headers.push_back(fmt::format("Range: bytes={}-", offset));
    std::optional<uint64_t> position;
    const auto sink = [&](const HttpResponse& response, std::string_view bytes) {
        if (!position) {
            const bool partial = response.status == 206;
            if (partial && !response.header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
                fail("the hub sends another part of {} than was asked for", printable(file.name));
            }
            position = partial ? offset : 0;
        }
        if (bytes.size() > file.size - *position)
            fail("the hub sends more of {} than it announced", printable(file.name));
        take(*position, bytes);
        *position += bytes.size();
    };
    check_status(send({url_of(file.commit, file.name), headers, sink}), file.commit);
    if (position.value_or(offset) < file.size) throw NetworkError("the connection ended early");
}

}  // namespace tandem::hub
