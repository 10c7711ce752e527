// Makes the prefix cache of a loaded model. Only this folder includes it.
#pragma once

#include "cache/prefix_cache.h"
#include "engine/internals.h"
#include "engine/scheduler.h"

namespace tandem::engine {

std::unique_ptr<cache::PrefixCache> open_cache(Runtime& runtime, const CacheOptions& options, const Log& log);

}  // namespace tandem::engine
