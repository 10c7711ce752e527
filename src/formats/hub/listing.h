// Finds a quantisation among a repository's files, and names the choices.
#pragma once

#include <vector>

#include "formats/hub/hub.h"

namespace tandem::hub {

struct ListedFile {
    std::string name;
    uint64_t size = 0;
};

// The models or drafters whose names have the address's quantisation as a word, in any case. Of several, those are
// kept whose names end in it, and then those without unsloth's "UD-" before it. A split model is its first shard.
std::vector<ListedFile> matching_ggufs(const std::vector<ListedFile>& files, const Address& address);

// Every model and drafter, each as its first shard with the size of all.
std::vector<ListedFile> whole_ggufs(const std::vector<ListedFile>& files);

// Returns, for example, "UD-IQ1_S (76.9 GiB), UD-IQ3_XXS (97.0 GiB)". Each word serves as a QUANT.
std::string list_choices(const std::vector<ListedFile>& ggufs);

}  // namespace tandem::hub
