// A repository as the hub serves it.
#pragma once

#include "base/http.h"
#include "formats/hub/listing.h"

namespace tandem::hub {

struct RemoteFile {
    std::string name;
    std::string commit;
    std::string checksum;  // SHA-256, or for a small file its Git object id
    uint64_t size;
};

// Returns whether `text` is that many lower-case hexadecimal digits.
bool is_hash(std::string_view text, size_t digits);

// Temporary failures are thrown as NetworkError.
class Repository {
public:
    Repository(Settings settings, std::string name, const Reporter& reporter)
        : settings_(std::move(settings)),
          name_(std::move(name)),
          reporter_(reporter),
          http_(reporter.poll),
          sends_token_(!settings_.token.empty() && !settings_.withholds_token) {}

    [[nodiscard]] const std::string& name() const { return name_; }

    // Returns nothing if the revision has no such file.
    std::optional<RemoteFile> describe(const std::string& revision, const std::string& file);

    // Returns nothing if the endpoint is a mirror without the hub's listings.
    std::optional<std::vector<ListedFile>> list(const std::string& revision);

    // Asks for the bytes from `offset` on. A mirror may ignore the range and start at 0, so `take` is told the
    // offset of each piece.
    void read(const RemoteFile& file, uint64_t offset, const std::function<void(uint64_t, std::string_view)>& take);

private:
    struct Request {
        std::string url;
        std::vector<std::string> headers;
        BodySink sink;  // empty for a HEAD request
    };

    [[nodiscard]] std::string url_of(const std::string& revision, const std::string& file) const;
    HttpResponse follow_redirects(const Request& request, bool with_token);
    HttpResponse send_within_rate_limit(const Request& request, bool with_token);
    HttpResponse send(const Request& request);
    void check_status(const HttpResponse& response, const std::string& revision) const;

    Settings settings_;
    std::string name_;
    Reporter reporter_;
    HttpClient http_;
    bool sends_token_;
};

}  // namespace tandem::hub
