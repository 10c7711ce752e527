// Models from the Hugging Face hub, kept in the cache that the hub's own client uses.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/reporter.h"

namespace tandem::hub {

struct Settings {
    std::string endpoint;  // without a final slash
    std::filesystem::path cache;
    std::string token{};
    bool offline = false;
    bool withholds_token = false;
};

// Reads the hub's standard environment variables, and the token that `hf auth login` saved.
Settings settings_from_environment();

// A file or a checkpoint on the hub. Its parts have been checked, so they are safe in a path.
struct Address {
    std::string repository;   // OWNER/NAME
    std::string revision;     // may have slashes
    std::string file;         // may have folders; empty for the checkpoint that the whole repository is
    std::string quant{};      // in place of `file`: a word of a GGUF's name, which the repository's listing resolves
    bool is_drafter = false;  // whether that word is looked for among drafters, or among models

    [[nodiscard]] bool is_checkpoint() const { return file.empty() && quant.empty(); }
};

// `repository` is OWNER/NAME or OWNER/NAME@REVISION, and may end in :QUANT. A revision may have slashes, also written
// as %2F.
Address make_address(std::string_view repository, std::string_view file);
// Reads hf:REPOSITORY/FILE or hf:REPOSITORY. Returns nothing for a name without that prefix. Only a
// revision such as refs/pr/N has plain slashes here, because any other could not be told from the file's folders.
std::optional<Address> parse_address(std::string_view name);

// Brings the file up to date in the cache, with the other shards of a split model and the codebooks that lie beside it,
// and returns its path. What has arrived is kept if this fails, and the next call resumes from there.
std::filesystem::path pull_file(const Settings& settings, const Address& address, const Reporter& reporter);

// Does the same for a safetensors checkpoint, and returns its folder. `check` gets that folder when it holds everything
// but the weights, so that it can refuse them.
std::filesystem::path pull_checkpoint(const Settings& settings, const Address& address,
                                      const std::function<void(const std::filesystem::path&)>& check,
                                      const Reporter& reporter);

// Returns the path of a file or checkpoint that is whole in the cache, without asking the hub.
std::optional<std::filesystem::path> find_cached(const Settings& settings, const Address& address);

}  // namespace tandem::hub
