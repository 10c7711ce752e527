// What a cache holds, in memory or on disk: which entry serves a prompt, and which is given up first.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/sha256.h"
#include "kv/sequence.h"
#include "tandem/text/token.h"

namespace tandem::kv {

using text::Token;
using State = std::shared_ptr<const SavedState>;

// Snapshots of a tail are this many tokens apart. It is a multiple of every group and page, which keeps them small.
constexpr int tail_spacing = 256;

// Tokens, and a name for each whole page of them that covers all before it too.
struct Prefix {
    // The seed stands for what turns tokens into state, so that equal names mean equal pages.
    Prefix(std::span<const Token> of, const Digest& seed);

    [[nodiscard]] int length() const { return int(tokens.size()); }
    [[nodiscard]] int shared_with(const Prefix& other) const;

    std::vector<Token> tokens;
    std::vector<Digest> pages;
    Digest name;  // of all the tokens
};

// Why a snapshot was taken. The numbers are stored.
enum class Mark : uint32_t {
    Shared = 0,    // conversations part here
    Interval = 1,  // on the way through a long text
    Prompt = 2,    // a prompt ends here, or its prefill was cancelled
    Answer = 3,
    Tail = 4,  // near the end of a conversation, where its client may rewrite it
};

struct Entry {
    std::shared_ptr<const Prefix> prefix;
    Mark mark = Mark::Prompt;
    int earliest = 0;                        // it serves lengths from here to its own
    uint64_t own_bytes = 0, page_bytes = 0;  // the latter for each page, which entries share
    State state{};                           // on disk, only until it is written
    std::string foreign{};                   // why it cannot serve, if it cannot
    bool stale = false;                      // foreign only by its arithmetic

    // The catalogue's own.
    uint64_t used = 0;
    int base = 0;            // the length of the longest entry that it continues
    bool continued = false;  // by two later prompts in a row

    [[nodiscard]] int length() const { return prefix->length(); }
};

struct Match {
    const Entry* entry = nullptr;  // until the catalogue changes
    int length = 0;
};

// What is left of a removed entry.
struct Removed {
    Entry entry;
    std::vector<Digest> pages;  // that no other entry has
};

class Catalogue {
public:
    Catalogue(uint64_t budget, size_t most_entries) : budget_(budget), most_entries_(most_entries) {}

    [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
    [[nodiscard]] uint64_t bytes() const { return bytes_; }
    [[nodiscard]] const Entry* find(const Digest& name) const;
    // The entry that can restore the most of the prompt's first `limit` tokens.
    [[nodiscard]] Match best(const Prefix& prompt, int limit) const;

    // Ages every entry by one request, and renews those that the prompt's conversation lives on.
    void visit(const Prefix& prompt);
    void renew(const Digest& name, Mark mark);
    // Renews an entry that can restore exactly that much of the prompt, if there is one.
    void renew_at(const Prefix& prompt, int length);
    // Gives the entries that had to go, which may include this one.
    std::vector<Removed> add(Entry entry);
    // The entry must exist.
    Removed remove(const Digest& name);
    void drop_state(const Digest& name);

private:
    [[nodiscard]] double worth(const Entry& entry) const;

    uint64_t budget_;
    size_t most_entries_;
    std::vector<Entry> entries_;
    std::map<Digest, int> page_users_;
    uint64_t bytes_ = 0, clock_ = 0;
};

}  // namespace tandem::kv
