// The tokenizer of a synthetic DeepSeek V4 or V4.1.
#pragma once

#include "models/synthetic/vocabulary.h"
#include "ops/deepseek/limits.h"

namespace tandem::models::deepseek4 {

// Ids have the real order: 3 control tokens, 256 bytes, merged tokens, then added tokens. At the real size the chat
// tokens have their real ids, and a smaller vocabulary keeps their order in its last 32.
synthetic::Vocabulary make_vocabulary(uint32_t size, ops::deepseek::Version version);

}  // namespace tandem::models::deepseek4
