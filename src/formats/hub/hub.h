// Models from the Hugging Face hub, kept in the cache that the hub's own client uses.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tandem::hub {

struct Settings {
    std::string endpoint;  // without a final slash
    std::filesystem::path cache;
    std::string token{};
    bool offline = false;
};

// From the hub's standard variables, and the token that `hf auth login` saved.
Settings settings_from_environment();

// Its parts are safe in a path.
struct Address {
    std::string repository;  // OWNER/NAME
    std::string revision;
    std::string file;  // may have folders
};

// `repository` is OWNER/NAME or OWNER/NAME@REVISION.
Address make_address(std::string_view repository, std::string_view file);
// Reads hf:REPOSITORY/FILE. Nothing for a name without that prefix.
std::optional<Address> parse_address(std::string_view name);

struct Reporter {
    std::function<void(std::string_view line)> note;
    std::function<void(uint64_t done, uint64_t total)> progress;  // in bytes, of all the files
};

// Brings the file up to date in the cache, with the other shards of a split model and the codebooks that lie beside it,
// and gives its path. What has arrived is kept if this fails, and the next call goes on from there.
std::filesystem::path pull(const Settings& settings, const Address& address, const Reporter& reporter);

// The same, but a model that is whole in the cache is used as it is, without asking the hub.
std::filesystem::path locate(const Settings& settings, const Address& address, const Reporter& reporter);

}  // namespace tandem::hub
