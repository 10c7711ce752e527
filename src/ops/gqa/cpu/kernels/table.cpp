#include "ops/gqa/cpu/kernels/entries.h"

namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET {

constinit const Kernels kernels = {
    .append_kv = append_kv,
    .attend = attend,
    .finish_attention = finish_attention,
};

}  // namespace tandem::ops::gqa::cpu::TANDEM_INSTRUCTION_SET
