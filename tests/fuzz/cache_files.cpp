// A folder of the disk cache with one entry and its page. The files are made here from docs/caching.md, with right
// checksums around whatever the input holds, so that the fuzzer reaches the fields behind them.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "fuzz/targets.h"
#include "kv/disk.h"
#include "support/files.h"
#include "tandem/gguf/encoding.h"

namespace tandem::fuzz {
namespace {

constexpr size_t entry_head_bytes = 136, page_bytes = 512 + 16;

std::string sealed(std::initializer_list<std::string_view> sections) {
    std::string file;
    uint64_t sum = 0;
    for (const std::string_view section : sections) {
        sum = XXH3_64bits_withSeed(section.data(), section.size(), sum);
        gguf::append(file += section, sum);
    }
    return file;
}

std::string_view take(std::string_view& input, size_t bytes) {
    const std::string_view taken = input.substr(0, bytes);
    input.remove_prefix(taken.size());
    return taken;
}

kv::StateSpec small_state() {
    kv::StateSpec spec;
    spec.add_ring("window", 0, 2, 4);
    spec.add_paged("keys", 0, 8, 64);
    return spec;
}

// An input is a place to damage after sealing (0 for none), a page, and the entry's three sections.
bool run_cache(std::string_view input) {
    static const test::TemporaryFolder temporary;
    static const kv::StateSpec spec = small_state();
    if (input.size() < 1 + page_bytes + entry_head_bytes) return false;
    const size_t damaged = uint8_t(take(input, 1)[0]);
    const std::string_view page = take(input, page_bytes), head = take(input, entry_head_bytes);
    const std::string_view token_bytes = take(input, size_t{4} * gguf::load<uint32_t>(&head[16]));
    std::vector<text::Token> tokens;
    for (size_t at = 0; at + 4 <= token_bytes.size(); at += 4)
        tokens.push_back(gguf::load<text::Token>(&token_bytes[at]));
    const kv::Prefix prefix(tokens, gguf::load<kv::Origin>(&head[40]).seed());

    std::filesystem::remove_all(temporary / "cache");
    auto folder = std::make_unique<kv::Folder>(temporary / "cache");
    const kv::Files files(folder->path());
    std::string entry = sealed({head, token_bytes, input});
    if (damaged > 0) entry[damaged * entry.size() / 256] ^= 1;
    test::write_file(files.entry_path(prefix.name), entry);
    for (const Digest& name : prefix.pages)
        test::write_file(files.page_path(name),
                         sealed({std::string("TANDPAGE\1\0\0\0\0\0\0\0", 16).append(name.begin(), name.end()), page}));

    kv::Disk disk(std::move(folder), 1 << 20, {}, spec, [](std::string_view) {});
    const kv::Entry found = disk.inspect([&](const kv::Catalogue& catalogue) {
        const kv::Entry* best = catalogue.best(prefix, prefix.length()).entry;
        return best != nullptr ? *best : kv::Entry();
    });
    const kv::State state = found.prefix ? disk.load(found, found.length(), {}) : nullptr;
    if (!state) return false;
    require(damaged == 0, "a damaged file is a miss");
    require(state->earliest >= 0 && state->earliest <= prefix.length() && state->pages.size() == tokens.size() / 128 &&
                state->rest.size() == spec.rest_bytes(state->earliest, prefix.length()),
            "a state that is served has the shape of its tokens");
    return true;
}

std::vector<std::string> cache_seeds() {
    std::vector<std::string> seeds;
    for (const uint32_t length : {3U, 70U, 128U, 130U}) {
        const uint64_t rest = small_state().rest_bytes(int(length) - 2, int(length));
        std::string& seed = seeds.emplace_back(std::string(1 + page_bytes, 0) + "TANDENTR");
        for (const uint32_t field : {kv::entry_version, 2U, length, length - 2}) gguf::append(seed, field);
        for (const uint64_t field : {uint64_t{page_bytes}, rest}) gguf::append(seed, field);
        seed.append(sizeof(kv::Origin), 0).append(size_t{4} * length + rest, 1);
    }
    return seeds;
}

}  // namespace

const Target cache_files{"cache", run_cache, cache_seeds};

}  // namespace tandem::fuzz
