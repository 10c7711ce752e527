// The kernels' side of dependent_launch.h.
#pragma once

#include "ops/backends/gpu/kernel.cuh"

namespace tandem::ops::gpu {

template <class Operation>
struct Announcing {
    Operation op;
    Announcement done;
};

template <class Operation>
void launch_announcing(const Queue& queue, void (*kernel)(Announcing<Operation>), const LaunchShape& shape,
                       const Operation& op) {
    queue.stream.launch(kernel, shape, Announcing<Operation>{op, queue.pdl.announce(shape.blocks)});
}

// Every thread that has not returned calls this, thread 0 included, after the block's last read and write.
TANDEM_DEVICE void announce(const Announcement& announcement) {
    if (announcement.counter == nullptr) return;
    __syncthreads();
    if (threadIdx.x == 0) count_finished(announcement.counter);
}

// The whole block calls this in place of wait_for_inputs.
TANDEM_DEVICE void wait_for(const WaitTarget& ready) {
    if (ready.counter == nullptr) return wait_for_inputs();
    if (threadIdx.x == 0) wait_for_count(ready.counter, ready.count);
    __syncthreads();
}

// A kernel that waited only for a count must not end before all earlier kernels, since the next waits for it alone.
TANDEM_DEVICE void wait_before_exit() {
    if (blockIdx.x == 0 && blockIdx.y == 0) wait_for_inputs();
}

}  // namespace tandem::ops::gpu
