// Graph capture: a GPU captures the launches of a step once, as a CUDA or HIP graph, and then replays them.
#pragma once

#include <functional>

namespace tandem::device {

class Graphs {
public:
    virtual ~Graphs() = default;

    // If this is false, `replay` calls `operations` every time, and `capture` at most loads their kernels.
    [[nodiscard]] virtual bool captures_graphs() const = 0;
    // Captures the graph of a key that has none, and runs nothing. It may wait for the whole device.
    virtual void capture(int key, const std::function<void()>& operations) = 0;
    // Launches the key's graph, capturing it first if there is none.
    virtual void replay(int key, const std::function<void()>& operations) = 0;
    // Drops every graph, for when the keys' operations have changed.
    virtual void forget_graphs() = 0;
    // Drops every graph and captures no more, for a driver whose graphs are faulty.
    virtual void stop_capturing() = 0;
};

}  // namespace tandem::device
