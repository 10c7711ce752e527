#include "experts/remote/protocol.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>

#include "base/format.h"

namespace tandem::experts::remote {
namespace {

static_assert(std::endian::native == std::endian::little, "messages are the bytes of their structs");
static_assert(sizeof(Hello) == 64 && sizeof(Greeting) == 40 && sizeof(Welcome) == 144 && sizeof(Load) == 40 &&
                  sizeof(Ready) == 16 && sizeof(Exchange) == 12,
              "no message has padding");

struct Header {
    std::array<char, 4> magic{'T', 'N', 'D', 'M'};
    Kind kind{};
    uint64_t bytes = 0, checksum = 0;
};

constexpr size_t most_refusal_bytes = 400;
// A long body moves in pieces, so that a slow link is not taken for a silent one.
constexpr size_t wire_piece_bytes = size_t{1} << 20;

uint64_t checksum_of(Kind kind, std::span<const std::byte> body, uint64_t before) {
    return XXH3_64bits_withSeed(body.data(), body.size(), before + uint32_t(kind));
}

}  // namespace

Hello make_hello() { return {.release = Text<28>(TANDEM_RELEASE), .nonce = random_digest()}; }

std::string difference_from(const Hello& other) {
    if (other.version == protocol_version && other.release.view() == TANDEM_RELEASE) return "";
    return fmt::format("one side is Tandem {} with protocol {}, and the other {} with {}; use the same release on both",
                       TANDEM_RELEASE, protocol_version, printable(other.release.view()), other.version);
}

Digest proof_of(std::string_view key, std::string_view side, const Hello& of_main, const Hello& of_worker) {
    return hmac_sha256(key, Sha256().add(side).add(of_main.nonce).add(of_worker.nonce).finish());
}

void Body::read(std::span<std::byte> out) {
    if (out.size() > rest_.size()) fail("it sent a message that is too short");
    std::ranges::copy(rest_.first(out.size()), out.begin());
    rest_ = rest_.subspan(out.size());
}

void Body::expect_end() const {
    if (!rest_.empty()) fail("it sent a message that is {} bytes too long", rest_.size());
}

void Wire::begin(Kind kind) {
    const Header header{.kind = kind};
    outgoing_.resize(sizeof header);
    std::memcpy(outgoing_.data(), &header, sizeof header);
}

void Wire::add(std::span<const std::byte> bytes) { outgoing_.insert(outgoing_.end(), bytes.begin(), bytes.end()); }

void Wire::send() {
    Header header;
    std::memcpy(&header, outgoing_.data(), sizeof header);
    header.bytes = outgoing_.size() - sizeof header;
    header.checksum = sent_sum_ = checksum_of(header.kind, std::span(outgoing_).subspan(sizeof header), sent_sum_);
    std::memcpy(outgoing_.data(), &header, sizeof header);
    for (size_t at = 0; at < outgoing_.size(); at += wire_piece_bytes)
        link_.send(std::span(outgoing_).subspan(at, std::min(wire_piece_bytes, outgoing_.size() - at)), usual_patience);
}

void Wire::refuse(std::string_view reason) noexcept {
    try {
        begin(Kind::Refusal);
        add(std::as_bytes(std::span(reason.substr(0, most_refusal_bytes))));
        send();
        // Closing at once could overtake the message, so this waits for the other side to close.
        std::array<std::byte, 1> ignored{};
        link_.receive(ignored, milliseconds(500));
    } catch (const std::exception&) {  // the link has ended, as it should
    }
}

Body Wire::receive(size_t most_bytes, milliseconds patience) {
    Header header;
    link_.receive(std::as_writable_bytes(std::span(&header, 1)), patience);
    if (header.magic != Header().magic) fail("it does not speak Tandem's protocol");
    if (header.kind == Kind::Refusal) most_bytes = most_refusal_bytes;
    if (header.bytes > most_bytes)
        fail("it sent a message of {} bytes, where at most {} can come", header.bytes, most_bytes);
    if (incoming_.size() < header.bytes) incoming_.resize(header.bytes);
    const std::span body = std::span(incoming_).first(header.bytes);
    for (size_t at = 0; at < body.size(); at += wire_piece_bytes)
        link_.receive(body.subspan(at, std::min(wire_piece_bytes, body.size() - at)), usual_patience);
    received_sum_ = checksum_of(header.kind, body, received_sum_);
    if (received_sum_ != header.checksum) fail("a message from it was damaged on the way");
    if (header.kind == Kind::Refusal)
        throw Refused(printable({reinterpret_cast<const char*>(body.data()), body.size()}, most_refusal_bytes));
    return {header.kind, body};
}

}  // namespace tandem::experts::remote
