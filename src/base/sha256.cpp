#include "base/sha256.h"

#include <openssl/evp.h>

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

std::string hexadecimal(const Digest& digest) {
    std::string text;
    for (const uint8_t byte : digest) text += fmt::format("{:02x}", byte);
    return text;
}

}  // namespace tandem
