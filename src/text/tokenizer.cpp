#include "tandem/text/tokenizer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "text/merges.h"
#include "text/registry.h"
#include "text/spelling_finder.h"
#include "text/unicode.h"

namespace tandem::text {
namespace {

constexpr std::string_view model_key = "tokenizer.ggml.model";
constexpr std::string_view tokens_key = "tokenizer.ggml.tokens";
constexpr std::string_view types_key = "tokenizer.ggml.token_type";
constexpr std::string_view merges_key = "tokenizer.ggml.merges";
constexpr int64_t normal_type = 1;  // every other type is an added token
constexpr int64_t user_defined_type = 4;

constexpr uint64_t whole_token = 1 << 16;  // the fixed-point unit of a share of a token

// An ordinary token is spelled with one character a byte. A visible byte is its own code point, and the other 68 take
// U+0100 onwards.
constexpr auto byte_of_character = [] {
    std::array<std::optional<uint8_t>, 256 + 68> bytes{};
    size_t stand_in = 256;
    for (size_t byte = 0; byte < 256; ++byte) {
        const bool visible = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
        bytes[visible ? byte : stand_in++] = std::optional(static_cast<uint8_t>(byte));
    }
    return bytes;
}();

std::string bytes_of_spelling(std::string_view spelling, Token token) {
    std::string bytes;
    for (std::string_view rest = spelling; !rest.empty();) {
        const Utf8Char c = first_char(rest);
        const auto byte = c.code_point < byte_of_character.size() ? byte_of_character[c.code_point] : std::nullopt;
        if (!byte) refuse("{}[{}] is not a byte-level token: \"{}\"", tokens_key, token, printable(spelling));
        bytes += static_cast<char>(*byte);
        rest.remove_prefix(c.size);
    }
    return bytes;
}

template <class Value>
Value required(std::optional<Value> value, std::string_view key) {
    if (!value) refuse("the model has no usable tokenizer: {} is missing", key);
    return std::move(*value);
}

void check_kind(const gguf::Metadata& metadata) {
    const std::string_view model = required(metadata.string(model_key), model_key);
    if (model != "gpt2") refuse("{} is \"{}\", not the byte-level BPE \"gpt2\"", model_key, printable(model));
}

Token read_token_id(const gguf::Metadata& metadata, std::string_view key, int64_t vocabulary_size) {
    const int64_t id = required(metadata.integer(key), key);
    if (id < 0 || id >= vocabulary_size) refuse("{} is {}, but there are {} tokens", key, id, vocabulary_size);
    return static_cast<Token>(id);
}

using TokenOfSpelling = std::unordered_map<std::string_view, Token>;

using ByteTokens = std::array<std::optional<Token>, 256>;

// Trained vocabularies omit bytes that their text never had. These bytes are either invalid in UTF-8, or lead only the
// unassigned planes 4 to 11.
bool may_lack_token(uint8_t byte) {
    return byte == 0xc0 || byte == 0xc1 || byte == 0xf1 || byte == 0xf2 || byte >= 0xf5;
}

ByteTokens find_byte_tokens(const TokenOfSpelling& ordinary) {
    ByteTokens tokens{};
    for (size_t c = 0; c < byte_of_character.size(); ++c) {
        const std::optional<uint8_t> byte = byte_of_character[c];
        if (!byte) continue;
        const std::string spelling =
            c < 0x80 ? std::string{static_cast<char>(c)}
                     : std::string{static_cast<char>(0xc0 | c >> 6), static_cast<char>(0x80 | (c & 0x3f))};
        const auto found = ordinary.find(spelling);
        if (found != ordinary.end()) {
            tokens[*byte] = found->second;
        } else if (!may_lack_token(*byte)) {
            refuse("{} has no token for the byte {:#04x}", tokens_key, *byte);
        }
    }
    return tokens;
}

Merges read_merges(const gguf::Metadata& metadata, const TokenOfSpelling& ordinary) {
    const std::vector<std::string_view> lines = required(metadata.strings(merges_key), merges_key);
    Merges merges;
    for (size_t rank = 0; rank < lines.size(); ++rank) {
        const std::string_view line = lines[rank];
        const size_t gap = line.find(' ');
        if (gap == std::string_view::npos) refuse("{}[{}] is not a pair: \"{}\"", merges_key, rank, printable(line));
        const auto token = [&](std::string_view spelling) {
            const auto found = ordinary.find(spelling);
            if (found != ordinary.end()) return found->second;
            refuse("{}[{}] needs \"{}\", which is not a token", merges_key, rank, printable(spelling));
        };
        const std::string_view left = line.substr(0, gap);
        const std::string_view right = line.substr(gap + 1);
        const Token joined = token(std::string(left).append(right));
        merges.add(token(left), token(right), joined);
    }
    return merges;
}

// Byte tokens, which no merge makes either, are spelt with one character of at most two bytes.
void retype_added_tokens(const gguf::Metadata& metadata, std::span<const std::string_view> spellings,
                         std::span<int64_t> types) {
    std::unordered_set<std::string> merged;
    for (const std::string_view line : required(metadata.strings(merges_key), merges_key)) {
        std::string joined(line);
        std::erase(joined, ' ');
        merged.insert(std::move(joined));
    }
    for (size_t token = 0; token < spellings.size(); ++token)
        if (spellings[token].size() > 2 && !merged.contains(std::string(spellings[token])))
            types[token] = user_defined_type;
}

}  // namespace

struct Tokenizer::Tables {
    struct Entry {
        std::string bytes;
        bool added;
    };

    explicit Tables(const gguf::Metadata& metadata) {
        check_kind(metadata);
        family = find_family(metadata);
        const std::vector<std::string_view> spellings = required(metadata.strings(tokens_key), tokens_key);
        std::vector<int64_t> types = required(metadata.integers(types_key), types_key);
        if (types.size() != spellings.size()) {
            refuse("{} has {} entries for {} tokens", types_key, types.size(), spellings.size());
        }
        if (family.mistypes_added_tokens) retype_added_tokens(metadata, spellings, types);

        TokenOfSpelling ordinary(spellings.size());
        entries.reserve(spellings.size());
        for (Token token = 0; token < std::ssize(spellings); ++token) {
            const std::string_view spelling = spellings[token];
            if (types[token] == normal_type) {
                entries.push_back({bytes_of_spelling(spelling, token), false});
                ordinary.try_emplace(spelling, token);
            } else {
                entries.push_back({std::string(spelling), true});
                added_tokens.add(spelling, token);
            }
        }
        token_of_byte = find_byte_tokens(ordinary);
        measure_shares();
        merges = read_merges(metadata, ordinary);
        bos = read_token_id(metadata, "tokenizer.ggml.bos_token_id", std::ssize(entries));
        eos = read_token_id(metadata, "tokenizer.ggml.eos_token_id", std::ssize(entries));
    }

    void measure_shares() {
        least_share.fill(whole_token);
        for (const Entry& entry : entries) {
            if (entry.added) continue;
            for (const uint8_t byte : entry.bytes)
                least_share[byte] = std::min<uint64_t>(least_share[byte], whole_token / entry.bytes.size());
        }
        for (size_t byte = 0; byte < least_share.size(); ++byte)
            if (!token_of_byte[byte]) least_share[byte] = 0;
    }

    // Returns a lower bound on the tokens of plain text. It costs far less than merging, which needs 36 bytes of
    // memory for each byte of a long piece.
    [[nodiscard]] size_t fewest_tokens(std::string_view text) const {
        uint64_t shares = 0;
        for (const uint8_t byte : text) shares += least_share[byte];
        return shares / whole_token;
    }

    [[nodiscard]] const Entry& entry(Token token) const {
        if (token < 0 || token >= std::ssize(entries)) {
            refuse("token id {} is out of range: there are {} tokens", token, entries.size());
        }
        return entries[token];
    }

    void append_plain(std::string_view text, size_t max_tokens, std::vector<Token>& out) const {
        if (out.size() + fewest_tokens(text) > max_tokens) throw TooManyTokens();
        std::vector<Token> tokens;
        family.pretokenizer(text, [&](std::string_view piece) {
            tokens.clear();
            for (const char byte : piece) {
                if (const std::optional<Token> token = token_of_byte[static_cast<uint8_t>(byte)])
                    tokens.push_back(*token);
            }
            merges.apply(tokens);
            out.insert(out.end(), tokens.begin(), tokens.end());
            if (out.size() > max_tokens) throw TooManyTokens();
        });
    }

    Family family{};
    std::vector<Entry> entries;
    SpellingFinder added_tokens;
    ByteTokens token_of_byte{};
    // A byte is at least this share of a token: one over the length of the longest ordinary token that holds it.
    std::array<uint64_t, 256> least_share{};
    Merges merges;
    Token bos = 0;
    Token eos = 0;
};

Tokenizer::Tokenizer(const gguf::Metadata& metadata) : tables_(std::make_shared<const Tables>(metadata)) {}

std::vector<Token> Tokenizer::encode(std::string_view text, AddedTokens added) const {
    return encode(text, added, SIZE_MAX);
}

std::vector<Token> Tokenizer::encode(std::string_view text, AddedTokens added, size_t max_tokens) const {
    std::vector<Token> tokens;
    if (added == AddedTokens::Recognised) {
        while (const auto match = tables_->added_tokens.find(text)) {
            tables_->append_plain(text.substr(0, match->offset), max_tokens, tokens);
            tokens.push_back(match->token);
            text.remove_prefix(match->offset + match->size);
        }
    }
    tables_->append_plain(text, max_tokens, tokens);
    return tokens;
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
    std::string text;
    for (const Token token : tokens) text += bytes(token);
    return text;
}

std::string_view Tokenizer::bytes(Token token) const { return tables_->entry(token).bytes; }

bool Tokenizer::is_added(Token token) const { return tables_->entry(token).added; }

Token Tokenizer::added_token(std::string_view spelling) const {
    const auto match = tables_->added_tokens.find(spelling);
    if (!match || match->size != spelling.size()) refuse("the model's tokenizer has no token {}", printable(spelling));
    return match->token;
}

int Tokenizer::size() const { return static_cast<int>(tables_->entries.size()); }

Token Tokenizer::bos() const { return tables_->bos; }

Token Tokenizer::eos() const { return tables_->eos; }

bool Tokenizer::starts_with_bos() const { return chat_format().traits().starts_with_bos; }

bool Tokenizer::can_think() const { return chat_format().can_think(); }

const ChatFormat& Tokenizer::chat_format() const { return *tables_->family.format; }

}  // namespace tandem::text
