#include "formats/hub/blob.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <array>

#include "base/file.h"
#include "base/format.h"
#include "formats/hub/rate_limit.h"

namespace tandem::hub {
namespace {

constexpr int max_failed_tries = 5;

// Computes the hash by which the hub names the file: the SHA-256 of its bytes, or Git's SHA-1 of a header and its
// bytes.
class Checksum {
public:
    explicit Checksum(const RemoteFile& file) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
        const bool is_git = is_hash(file.checksum, 40);
        if (!context_ || EVP_DigestInit_ex(context_.get(), is_git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
            fail("cannot compute a checksum");
        }
        if (is_git) add(fmt::format("blob {}", file.size) + '\0');
    }

    void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

    std::string finish() {
        std::array<uint8_t, EVP_MAX_MD_SIZE> digest{};
        unsigned size = 0;
        EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
        std::string digits;
        for (unsigned i = 0; i < size; ++i) digits += fmt::format("{:02x}", digest[i]);
        return digits;
    }

private:
    std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

class PartialBlob {
public:
    PartialBlob(const RemoteFile& remote, const std::filesystem::path& path, const Reporter& reporter)
        : remote_(remote), reporter_(reporter), file_(path, O_RDWR | O_CREAT), checksum_(remote) {
        if (file_.size() > remote.size) {
            restart();
            return;
        }
        for (std::string piece; size_ < file_.size();) {
            piece.resize(std::min<uint64_t>(4 << 20, file_.size() - size_));
            file_.read_at(size_, std::as_writable_bytes(std::span(piece)));
            count(piece);
        }
    }

    [[nodiscard]] uint64_t size() const { return size_; }

    // `position` is the end of the file, or 0 if the server has started again.
    void write(uint64_t position, std::string_view bytes) {
        if (position != size_) restart();
        file_.write_at(size_, std::as_bytes(std::span(bytes)));
        count(bytes);
    }

    // Returns whether the checksum is right. It flushes first, so that a crash cannot leave lost bytes under a final
    // name.
    bool finish() {
        if (fsync(file_.descriptor()) != 0) file_.fail_to("write");
        return checksum_.finish() == remote_.checksum;
    }

private:
    void count(std::string_view bytes) {
        checksum_.add(bytes);
        size_ += bytes.size();
        reporter_.poll();
        reporter_.progress("downloading", size_, remote_.size);
    }

    void restart() {
        file_.resize(0);
        checksum_ = Checksum(remote_);
        size_ = 0;
    }

    const RemoteFile& remote_;
    const Reporter& reporter_;
    File file_;
    Checksum checksum_;
    uint64_t size_ = 0;
};

// A long download may lose its connection many times, so only tries that make no progress count towards the limit.
void fill(Repository& repository, const RemoteFile& file, PartialBlob& partial, const Reporter& reporter) {
    uint64_t furthest = partial.size();
    for (int failed_tries = 0; partial.size() < file.size;) {
        try {
            repository.read(file, partial.size(),
                            [&](uint64_t at, std::string_view bytes) { partial.write(at, bytes); });
        } catch (const NetworkError& error) {
            failed_tries = partial.size() > furthest ? 0 : failed_tries + 1;
            furthest = std::max(furthest, partial.size());
            if (failed_tries == max_failed_tries) {
                fail("cannot download {}: {}; run this again to go on from {}", printable(file.name), error.what(),
                     format_bytes(partial.size()));
            }
            reporter.note(fmt::format("{}; going on from {}", error.what(), format_bytes(partial.size())));
            wait_seconds((1 << failed_tries) - 1, reporter);
        }
    }
}

}  // namespace

std::filesystem::path partial_of(const std::filesystem::path& blob) { return blob.string() + ".incomplete"; }

void download_blob(Repository& repository, const RemoteFile& file, const std::filesystem::path& blob,
                   const Reporter& reporter) {
    PartialBlob partial(file, partial_of(blob), reporter);
    fill(repository, file, partial, reporter);
    if (!partial.finish()) {
        std::filesystem::remove(partial_of(blob));
        fail("{} does not have the hub's checksum, so it was discarded; run this again", printable(file.name));
    }
    std::filesystem::rename(partial_of(blob), blob);
}

}  // namespace tandem::hub
