// The tensor types of other programs' files, which Tandem knows only by name.
#pragma once

#include <cstdint>
#include <string>

namespace tandem::gguf {

// Words the type of that id for a refusal, so that it says which download to avoid.
std::string describe_foreign_type(uint32_t id);

}  // namespace tandem::gguf
