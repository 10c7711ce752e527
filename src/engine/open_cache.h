// Makes the prefix cache of a loaded model. Only this folder includes it.
#pragma once

#include "engine/internals.h"
#include "kv/prefix_cache.h"
#include "tandem/engine/scheduler.h"

namespace tandem::engine {

std::unique_ptr<kv::PrefixCache> open_cache(Runtime& runtime, const CacheOptions& options, const Log& log);

}  // namespace tandem::engine
