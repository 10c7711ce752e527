#include "kv/files.h"

#include <fcntl.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/file.h"

namespace tandem::kv {
namespace {

namespace fs = std::filesystem;
using Bytes = std::span<const std::byte>;
using Magic = std::array<char, 8>;

constexpr Magic page_magic{'T', 'A', 'N', 'D', 'P', 'A', 'G', 'E'}, entry_magic{'T', 'A', 'N', 'D', 'E', 'N', 'T', 'R'};
constexpr uint64_t most_state_bytes = uint64_t{1} << 32;
constexpr uint32_t most_tokens = 1 << 26;

struct PageHead {
    Magic magic = page_magic;
    uint32_t version = format_version, unused = 0;
    Digest name{};
};

struct EntryHead {
    Magic magic = entry_magic;
    uint32_t version = entry_version;
    Mark mark{};
    uint32_t length = 0, earliest = 0;
    uint64_t page_bytes = 0, rest_bytes = 0;
    Origin origin{};
};

static_assert(sizeof(PageHead) == 48 && sizeof(EntryHead) == 136, "the format has no padding");

template <class T>
Bytes bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

// Each section is followed by a checksum that is seeded with the one before, so none can be swapped for another's.
uint64_t checksum(Bytes section, uint64_t before) {
    return XXH3_64bits_withSeed(section.data(), section.size(), before);
}

void write_sections(const fs::path& path, std::initializer_list<Bytes> sections) {
    AtomicFile file(path, AtomicFile::Kind::PrivateCache);
    uint64_t sum = 0;
    for (const Bytes section : sections) {
        sum = checksum(section, sum);
        file.append(section);
        file.append(bytes_of(sum));
    }
    file.commit();
}

const fs::path& existing(const fs::path& path) {
    if (!fs::exists(path)) throw Damaged(display_name(path) + " is missing");
    return path;
}

class SectionReader {
public:
    explicit SectionReader(const fs::path& path) : file_(existing(path), O_RDONLY) {}

    template <class T>
    void read(std::span<T> section) {
        uint64_t stored = 0;
        expect(offset_ + section.size_bytes() + sizeof stored <= file_.size(), "it is too short");
        file_.read_at(offset_, std::as_writable_bytes(section));
        file_.read_at(offset_ + section.size_bytes(), std::as_writable_bytes(std::span(&stored, 1)));
        offset_ += section.size_bytes() + sizeof stored;
        sum_ = checksum(std::as_bytes(section), sum_);
        expect(stored == sum_, "a checksum is wrong");
    }
    template <class Head>
    Head read_head() {
        Head head;
        read(std::span(&head, 1));
        expect(head.magic == Head().magic && head.version >= 1 && head.version <= Head().version,
               "it is not of this format");
        return head;
    }
    void expect_size(uint64_t bytes) const { expect(file_.size() == bytes, "its size is wrong"); }
    void expect(bool holds, std::string_view otherwise) const {
        if (!holds) throw Damaged(fmt::format("{} is damaged: {}", file_.name(), otherwise));
    }

private:
    File file_;
    uint64_t offset_ = 0, sum_ = 0;
};

std::pair<EntryHead, std::vector<Token>> read_start(SectionReader& reader) {
    const auto head = reader.read_head<EntryHead>();
    reader.expect(head.mark <= Mark::Tail && head.length > 0 && head.length <= most_tokens &&
                      head.earliest <= head.length && head.page_bytes <= most_state_bytes &&
                      head.rest_bytes <= most_state_bytes,
                  "a field is out of range");
    reader.expect_size(entry_file_bytes(int(head.length), head.rest_bytes));
    std::vector<Token> tokens(head.length);
    reader.read(std::span(tokens));
    return {head, std::move(tokens)};
}

}  // namespace

uint64_t page_file_bytes(uint64_t state_bytes) { return sizeof(PageHead) + state_bytes + 2 * sizeof(uint64_t); }

uint64_t entry_file_bytes(int tokens, uint64_t state_bytes) {
    return sizeof(EntryHead) + tokens * sizeof(Token) + state_bytes + 3 * sizeof(uint64_t);
}

fs::path Files::page_path(const Digest& name) const { return folder_ / (hexadecimal(name) + ".page"); }
fs::path Files::entry_path(const Digest& name) const { return folder_ / (hexadecimal(name) + ".entry"); }

void Files::write_page(const Digest& name, Bytes bytes) const {
    write_sections(page_path(name), {bytes_of(PageHead{.name = name}), bytes});
}

SavedPage Files::read_page(const Digest& name, size_t bytes) const {
    SectionReader reader(page_path(name));
    reader.expect(reader.read_head<PageHead>().name == name, "it holds another page");
    reader.expect_size(page_file_bytes(bytes));
    const auto page = std::make_shared<std::vector<std::byte>>(bytes);
    reader.read(std::span(*page));
    return page;
}

void Files::write_entry(const Entry& entry, const Origin& origin) const {
    const EntryHead head{.mark = entry.mark,
                         .length = uint32_t(entry.length()),
                         .earliest = uint32_t(entry.earliest),
                         .page_bytes = entry.page_bytes - page_file_bytes(0),
                         .rest_bytes = entry.state->rest.size(),
                         .origin = origin};
    write_sections(entry_path(entry.prefix->name),
                   {bytes_of(head), std::as_bytes(std::span(entry.prefix->tokens)), entry.state->rest});
}

std::pair<Entry, Origin> Files::read_entry(const fs::path& path) const {
    SectionReader reader(path);
    const auto [head, tokens] = read_start(reader);
    Entry entry{std::make_shared<Prefix>(tokens, head.origin.seed()), head.mark, int(head.earliest),
                entry_file_bytes(int(head.length), head.rest_bytes), page_file_bytes(head.page_bytes)};
    reader.expect(path == entry_path(entry.prefix->name), "it holds another entry");
    return {std::move(entry), head.origin};
}

std::vector<std::byte> Files::read_rest(const Entry& entry, const StateSpec& spec) const {
    SectionReader reader(entry_path(entry.prefix->name));
    const auto [head, tokens] = read_start(reader);
    reader.expect(Prefix(tokens, head.origin.seed()).name == entry.prefix->name && int(head.earliest) == entry.earliest,
                  "it holds another entry");
    reader.expect(spec.ring_bytes() == 0 || entry.earliest + rollback_slack >= entry.length(),
                  "it reaches back too far");
    reader.expect(head.version == entry_version && head.rest_bytes == spec.rest_bytes(entry.earliest, entry.length()),
                  "it has another layout");
    std::vector<std::byte> rest(head.rest_bytes);
    reader.read(std::span(rest));
    return rest;
}

void Files::write_digest(const fs::path& path, const Digest& digest) { write_sections(path, {bytes_of(digest)}); }

Digest Files::read_digest(const fs::path& path) {
    Digest digest{};
    SectionReader(path).read(std::span(&digest, 1));
    return digest;
}

}  // namespace tandem::kv
