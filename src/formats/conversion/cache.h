// Converted checkpoints in the user's cache. Each source has a folder that holds its latest conversion:
//
//   tandem/converted/TITLE-SOURCE/vVERSION-STAMP.gguf
//                                /lock                 held while converting
//
// SOURCE is a hash of where the checkpoint came from, VERSION is the converter's, and STAMP is a hash of the names,
// sizes and modification times of the checkpoint's files.
#pragma once

#include <optional>

#include "formats/conversion/conversion.h"

namespace tandem::conversion {

class Cache {
public:
    // `source` tells checkpoints of the same title apart: a folder's absolute path, or a repository and revision.
    Cache(std::string title, std::string_view source);

    // Returns the Q8_0 GGUF of the checkpoint in `folder`. If there is none yet, this converts it, or waits for another
    // process that does, and removes the source's older conversions.
    [[nodiscard]] std::filesystem::path converted(const std::filesystem::path& folder, MakeRecipe make_recipe,
                                                  const Reporter& reporter) const;

    // Returns this version's conversion of the source, for when the checkpoint itself has been deleted.
    [[nodiscard]] std::optional<std::filesystem::path> latest() const;

private:
    [[nodiscard]] std::vector<std::filesystem::path> files_ending(std::string_view extension) const;

    std::string title_;
    std::filesystem::path folder_;
};

}  // namespace tandem::conversion
