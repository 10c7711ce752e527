#include "ops/deepseek/cpu/kernels/entries.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {

constinit const Kernels kernels = {
    .update_streams = update_streams,
    .read_streams = read_streams,
    .weigh_streams = weigh_streams,
    .merge_streams = merge_streams,
    .add_engram = add_engram,
    .store_keys = store_keys,
    .pool_row = pool_row,
    .store_index_key = store_index_key,
    .make_index_queries = make_index_queries,
    .score_index_keys = score_index_keys,
    .attend = attend,
};

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
