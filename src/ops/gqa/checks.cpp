#include "ops/gqa/checks.h"

#include "base/error.h"
#include "ops/checks.h"

namespace tandem::ops::gqa {
namespace {

void check_head_width(const char* operation, int width) {
    if (width != 64 && width != max_head_width)
        refuse("{}: a head width of {} is not supported; it must be 64 or {}", operation, width, max_head_width);
}

void check_cache(const char* operation, const KvCache& cache) {
    check_head_width(operation, cache.head_width);
    if (cache.heads < 1) refuse("{}: a cache of {} heads is not supported", operation, cache.heads);
    if (cache.entry_bytes != cache.head_width * int(sizeof(uint16_t)))
        refuse("{}: cache entries of {} bytes are not supported; a head is {} binary16 values", operation,
               cache.entry_bytes, cache.head_width);
    if (cache.page_offset % 16 != 0)
        refuse("{}: a page offset of {} is not supported; it must be a multiple of 16", operation, cache.page_offset);
}

}  // namespace

void check(const Limits& limits) {
    check_head_width("gqa attend", limits.head_width);
    if (limits.kv_heads < 1 || limits.heads % limits.kv_heads != 0)
        refuse("gqa attend: {} heads cannot share {} KV heads evenly", limits.heads, limits.kv_heads);
    check_at_most("gqa attend", "a group size of", limits.heads / limits.kv_heads, max_group);
    check_width("gqa attend", limits.heads * limits.head_width);
}

void check(const AppendKv& op) {
    check_cache("gqa append_kv", op.cache);
    check_rows("gqa append_kv", op.keys, op.cache.width());
    check_rows("gqa append_kv", op.values, op.cache.width());
}

void check(const Attend& op) {
    check_cache("gqa attend", op.cache);
    check(Limits{op.heads, op.cache.heads, op.cache.head_width});
    if (op.out.width != op.heads * op.cache.head_width)
        refuse("gqa attend: {} heads of {} do not fill an output of width {}", op.heads, op.cache.head_width,
               op.out.width);
    check_rows("gqa attend", op.queries, op.out.width);
}

}  // namespace tandem::ops::gqa
