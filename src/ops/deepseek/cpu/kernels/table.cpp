#include "ops/deepseek/cpu/kernels/entries.h"

namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET {

constinit const Kernels kernels = {
    .update_streams = update_streams,
    .read_streams = read_streams,
    .store_keys = store_keys,
    .make_index_queries = make_index_queries,
    .score_index_keys = score_index_keys,
    .attend = attend,
};

}  // namespace tandem::ops::deepseek::cpu::TANDEM_INSTRUCTION_SET
