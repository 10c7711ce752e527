// The largest sizes that grouped-query attention will be asked for.
#pragma once

namespace tandem::ops::gqa {

struct Limits {
    int heads = 0, kv_heads = 0, head_width = 0;
};

}  // namespace tandem::ops::gqa
