#include "formats/hub/repository.h"

#include <charconv>

#include "base/format.h"

namespace tandem::hub {
namespace {

constexpr int max_redirects = 10;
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

}  // namespace

bool is_hash(std::string_view text, size_t digits) {
    return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

HttpResponse Repository::request(const std::string& revision, const std::string& file,
                                 const std::vector<std::string>& headers, const BodySink& sink) {
    std::string url = fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, name_, revision, percent_encode(file));
    std::string commit;
    for (int redirects = 0; redirects <= max_redirects; ++redirects) {
        std::vector<std::string> sent = headers;
        sent.emplace_back("Accept-Encoding: identity");
        if (!settings_.token.empty() && origin_of(url) == origin_of(settings_.endpoint)) {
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

void Repository::check_status(const HttpResponse& response, const std::string& revision) const {
    const long status = response.status;
    if (status < 400) return;
    if (status >= 500 || status == 408 || status == 429) {
        throw NetworkError(fmt::format("the hub answers with status {}", status));
    }
    const std::string cause = response.header("x-error-code");
    const char* token_advice = settings_.token.empty() ? "set HF_TOKEN" : "check that your token can read it";
    if (cause == "RevisionNotFound") refuse("{} has no revision {}", name_, revision);
    if (cause == "GatedRepo") refuse("{} is gated: accept its terms on the hub, and {}", name_, token_advice);
    if (cause == "RepoNotFound" || status == 401) {
        refuse("the hub shows no repository {}; if it is private, {}", name_, token_advice);
    }
    fail("the hub answers with status {} for {}", status, name_);
}

std::optional<RemoteFile> Repository::describe(const std::string& revision, const std::string& file) {
    const HttpResponse response = request(revision, file, {}, nullptr);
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
    check_status(request(file.commit, file.name, headers, sink), file.commit);
    if (position.value_or(offset) < file.size) throw NetworkError("the connection ended early");
}

}  // namespace tandem::hub
