// The files of a cache on disk. docs/caching.md gives their format.
#pragma once

#include <filesystem>

#include "kv/catalogue.h"
#include "tandem/base/exceptions.h"

namespace tandem::kv {

// The folder, its pages and its digests are of version 1. Only the tokens of an entry of version 1 are ever read: it is
// of older arithmetic, and the dead parts of its state may hold another request's.
constexpr uint32_t format_version = 1, entry_version = 2;

// It is thrown for a file that is absent or wrong, as opposed to one that cannot be read just now.
struct Damaged : RunError {
    using RunError::RunError;
};

// What wrote a state. It serves only where all three are the same.
struct Origin {
    Digest model{};
    Digest settings{};    // the kind of device, the prefill mode and the routes of a token
    Digest arithmetic{};  // with the state's layout

    [[nodiscard]] Digest seed() const { return Sha256().add(model).add(settings).add(arithmetic).finish(); }
    bool operator==(const Origin&) const = default;
};

// The size of a file that holds so many bytes of state.
uint64_t page_file_bytes(uint64_t state_bytes);
uint64_t entry_file_bytes(int tokens, uint64_t state_bytes);

// Each write fills a temporary file that only its owner can read, and renames it. Failures and damage throw.
class Files {
public:
    explicit Files(std::filesystem::path folder) : folder_(std::move(folder)) {}

    [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
    [[nodiscard]] std::filesystem::path page_path(const Digest& name) const;
    [[nodiscard]] std::filesystem::path entry_path(const Digest& name) const;

    void write_page(const Digest& name, std::span<const std::byte> bytes) const;
    [[nodiscard]] SavedPage read_page(const Digest& name, size_t bytes) const;

    // The entry must have its state.
    void write_entry(const Entry& entry, const Origin& origin) const;
    // Reads no state.
    [[nodiscard]] std::pair<Entry, Origin> read_entry(const std::filesystem::path& path) const;
    // Returns SavedState::rest.
    [[nodiscard]] std::vector<std::byte> read_rest(const Entry& entry, const StateSpec& spec) const;

    // These serve small files that hold one digest.
    static void write_digest(const std::filesystem::path& path, const Digest& digest);
    [[nodiscard]] static Digest read_digest(const std::filesystem::path& path);

private:
    std::filesystem::path folder_;
};

}  // namespace tandem::kv
