// The largest sizes that DeepSeek's operations will be asked for.
#pragma once

namespace tandem::ops::deepseek {

// The two models round and store their keys differently. Each operation that depends on it says how.
enum class Version { V4, V41 };

struct Limits {
    int heads = 0, window = 0;
    int index_heads = 0, index_top_k = 0;
    int index_ratio = 4;  // the fewest positions for each index key
    Version version = Version::V4;
};

}  // namespace tandem::ops::deepseek
