// The parts of a message that are not plain text, in the spellings of every protocol.
#pragma once

#include <optional>

#include "base/json_field.h"

namespace tandem::text {

// An image, a sound or a file becomes the file's text or else a placeholder, so that one old attachment does not block
// every later turn. Returns nothing for another kind of part.
std::optional<std::string> attachment_text(const JsonField& part);

// Returns nothing unless the part holds reasoning. That of a redacted part is empty.
std::optional<std::string> reasoning_text(const JsonField& part);

}  // namespace tandem::text
