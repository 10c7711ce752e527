// SHA-256, for names and checksums that nobody must be able to forge.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace tandem {

using Digest = std::array<uint8_t, 32>;

class Sha256 {
public:
    Sha256();

    Sha256& add(std::span<const std::byte> bytes);
    Sha256& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
    Sha256& add(const Digest& digest) { return add(std::as_bytes(std::span(digest))); }
    // Returns the digest of all that was added since the last call, and starts a new one.
    [[nodiscard]] Digest finish();

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

Digest hmac_sha256(std::string_view key, const Digest& message);
// Takes the same time wherever they differ.
bool are_equal(const Digest& a, const Digest& b);
// Returns bytes that nobody can predict.
Digest random_digest();

// Returns lower-case digits, as sha256sum writes it.
std::string hexadecimal(const Digest& digest);

}  // namespace tandem
