// The largest sizes that DeepSeek's operations will be asked for.
#pragma once

namespace tandem::ops::deepseek {

struct Limits {
    int heads = 0, window = 0;
    int index_heads = 0, index_top_k = 0;
};

}  // namespace tandem::ops::deepseek
