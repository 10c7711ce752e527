// Joins the files of a split model.
#pragma once

#include "formats/gguf/container.h"

namespace tandem::gguf {

// `shard` is any one of them, from open_one. The result has the first one's metadata, without the split.* keys.
// Refuses a shard that is missing, renamed or from another split.
Container join_shards(const Container& shard);

}  // namespace tandem::gguf
