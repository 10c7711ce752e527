// For the compile check with Debian's HIP 5.2, whose device library is too old for these GPUs: the few functions of
// that library which the headers call. A real ROCm brings its own.
#pragma once

#include <hip/hip_runtime.h>

#define TANDEM_BY_AXIS(name, builtin)                                                        \
    extern "C" __device__ __attribute__((always_inline)) inline size_t name(unsigned axis) { \
        return axis == 0 ? builtin##_x() : axis == 1 ? builtin##_y() : builtin##_z();        \
    }
TANDEM_BY_AXIS(__ockl_get_local_id, __builtin_amdgcn_workitem_id)
TANDEM_BY_AXIS(__ockl_get_group_id, __builtin_amdgcn_workgroup_id)
TANDEM_BY_AXIS(__ockl_get_local_size, __builtin_amdgcn_workgroup_size)
TANDEM_BY_AXIS(__ockl_get_global_size, __builtin_amdgcn_grid_size)
#undef TANDEM_BY_AXIS

extern "C" __device__ inline size_t __ockl_get_num_groups(unsigned axis) {
    return unsigned(__ockl_get_global_size(axis)) / unsigned(__ockl_get_local_size(axis));
}

extern "C" __device__ inline void __atomic_work_item_fence(__cl_mem_fence_flags /*flags*/, __memory_order /*order*/,
                                                           __memory_scope scope) {
    if (scope == __memory_scope_work_group)
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    else
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}
