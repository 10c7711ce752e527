// The kernels' side of turns.h.
#pragma once

#include "device/gpu/warp.cuh"

namespace tandem::ops::gpu {

template <class Operation>
struct Announcing {
    Operation op;
    Announcement done;
};

template <class Operation>
void launch_announcing(const Queue& queue, void (*kernel)(Announcing<Operation>), const LaunchShape& shape,
                       const Operation& op) {
    queue.stream.launch(kernel, shape, Announcing<Operation>{op, queue.turns.announce(shape.blocks)});
}

// By the threads that have not returned, of which the first is one, after the block's last read and write.
TANDEM_DEVICE void announce(const Announcement& announcement) {
    if (announcement.counter == nullptr) return;
    __syncthreads();
    if (threadIdx.x == 0) count_finished(announcement.counter);
}

// In place of wait_for_inputs, by the whole block.
TANDEM_DEVICE void wait_for(const Turn& turn) {
    if (turn.counter == nullptr) return wait_for_inputs();
    if (threadIdx.x == 0) wait_for_count(turn.counter, turn.count);
    __syncthreads();
}

// A kernel that took a turn must not end before those that it overtook, since the next one waits for it alone.
TANDEM_DEVICE void end_turn() {
    if (blockIdx.x == 0 && blockIdx.y == 0) wait_for_inputs();
}

}  // namespace tandem::ops::gpu
