// What a Tandem and its worker say to each other. docs/workers.md gives the order of the messages.
//
// A message is a header and a body, little-endian. Its checksum is seeded with that of the one before in the same
// direction, so a message that is damaged, dropped or repeated is noticed. The receiver knows the largest body that it
// can get, and refuses a larger one before reading it.
#pragma once

#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/sha256.h"
#include "experts/rates.h"
#include "experts/remote/link.h"

namespace tandem::experts::remote {

constexpr uint32_t protocol_version = 1;
// How long the other side may take for a message that costs it no work, or for each further piece of a long one.
constexpr milliseconds usual_patience{3000};
constexpr size_t least_key_bytes = 16;

enum class Kind : uint32_t { Refusal, Hello, Greeting, Welcome, Load, Loading, Ready, Work, Result, Exchange };

// Text of a fixed size, filled up with zeros.
template <size_t Size>
struct Text {
    std::array<char, Size> letters{};

    Text() = default;
    explicit Text(std::string_view text) { text.copy(letters.data(), Size); }
    [[nodiscard]] std::string_view view() const { return {letters.data(), strnlen(letters.data(), Size)}; }
};

// The main side speaks first. This message keeps its layout in every version.
struct Hello {
    static constexpr Kind kind = Kind::Hello;
    uint32_t version = protocol_version;
    Text<28> release;
    Digest nonce{};
};

// The worker answers with a Hello of its own, and each side then proves that it has the key.
struct Greeting {
    static constexpr Kind kind = Kind::Greeting;
    Digest proof{};
    uint32_t rows = 0, routes = 0;  // the most in a batch, and for each row
};

struct Welcome {
    static constexpr Kind kind = Kind::Welcome;
    Digest proof{}, model{};
    uint64_t room = 0;     // for experts' weights
    double read_rate = 0;  // of its device, in bytes a second
    Text<64> device;
};

// It is followed by a byte for each expert of each layer, which is 1 for those that the worker is to own.
struct Load {
    static constexpr Kind kind = Kind::Load;
    Digest client{};  // stays the same when that side connects again
    uint32_t input_forms = 0, unused = 0;
};

struct Loading {
    static constexpr Kind kind = Kind::Loading;
    uint64_t done = 0, total = 0;
};

struct Ready {
    static constexpr Kind kind = Kind::Ready;
    OwnerRates rates;
};

// It is followed by the routes, with no_expert for those of other owners, and then by each plane of the activations.
struct Work {
    static constexpr Kind kind = Kind::Work;
    uint32_t layer = 0, rows = 0;
};

// It is followed by a vector of floats for each route that had an expert.
struct Result {
    static constexpr Kind kind = Kind::Result;
    uint64_t nanoseconds = 0;  // that the worker computed for
};

// The worker reads one expert from its file, in place of another. There is no answer.
struct Exchange {
    static constexpr Kind kind = Kind::Exchange;
    uint32_t layer = 0, released = 0, acquired = 0;
};

// Gives this build's Hello, with a fresh nonce.
Hello make_hello();
// Says how another build differs, or nothing if it may work with this one.
std::string difference_from(const Hello& other);
// Only a holder of the key can compute this, and the key cannot be found from it.
Digest proof_of(std::string_view key, std::string_view side, const Hello& of_main, const Hello& of_worker);

// The other side sent a Refusal, and this is its text.
struct Refused : RunError {
    using RunError::RunError;
};

// A received body, which is read from the front. It lasts until the next is received.
class Body {
public:
    Body(Kind of_kind, std::span<const std::byte> bytes) : kind(of_kind), rest_(bytes) {}

    template <class Head>
    Head head() {
        if (kind != Head::kind)
            fail("it sent a message of kind {} in place of {}", uint32_t(kind), uint32_t(Head::kind));
        Head head;
        read(std::as_writable_bytes(std::span(&head, 1)));
        return head;
    }
    void read(std::span<std::byte> out);
    void expect_end() const;

    const Kind kind;

private:
    std::span<const std::byte> rest_;
};

// Frames messages on a link. Every failure is a RunError whose text has the other side as "it".
class Wire {
public:
    explicit Wire(Link& link) : link_(link) {}

    // A message is begun, added to and then sent in one piece.
    template <class Head>
    void begin(const Head& head) {
        static_assert(std::is_trivially_copyable_v<Head>);
        begin(Head::kind);
        add(std::as_bytes(std::span(&head, 1)));
    }
    void begin(Kind kind);
    void add(std::span<const std::byte> bytes);
    void send();
    template <class Head>
    void send(const Head& head) {
        begin(head);
        send();
    }
    // Tells the other side why this one gives up, if the link still works.
    void refuse(std::string_view reason) noexcept;

    // Throws Refused if that is what arrives.
    Body receive(size_t most_bytes, milliseconds patience = usual_patience);
    template <class Head>
    Head receive() {
        Body body = receive(sizeof(Head));
        const auto head = body.head<Head>();
        body.expect_end();
        return head;
    }

private:
    Link& link_;
    std::vector<std::byte> outgoing_, incoming_;
    uint64_t sent_sum_ = 0, received_sum_ = 0;
};

}  // namespace tandem::experts::remote
