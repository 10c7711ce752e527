#include "base/sha256.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include "base/error.h"

namespace tandem {
namespace {

void check_openssl(bool succeeded) {
    if (!succeeded) fail("OpenSSL cannot compute SHA-256");
}

}  // namespace

Sha256::Sha256() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    check_openssl(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

Sha256& Sha256::add(std::span<const std::byte> bytes) {
    check_openssl(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
    return *this;
}

Digest Sha256::finish() {
    Digest digest{};
    check_openssl(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1 &&
                  EVP_DigestInit_ex(context_.get(), nullptr, nullptr) == 1);
    return digest;
}

Digest hmac_sha256(std::string_view key, const Digest& message) {
    Digest digest{};
    check_openssl(HMAC(EVP_sha256(), key.data(), int(key.size()), message.data(), message.size(), digest.data(),
                       nullptr) != nullptr);
    return digest;
}

bool are_equal(const Digest& a, const Digest& b) { return CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0; }

Digest random_digest() {
    Digest digest{};
    if (RAND_bytes(digest.data(), int(digest.size())) != 1) fail("OpenSSL has no source of randomness");
    return digest;
}

std::string hexadecimal(const Digest& digest) {
    std::string text;
    for (const uint8_t byte : digest) text += fmt::format("{:02x}", byte);
    return text;
}

}  // namespace tandem
