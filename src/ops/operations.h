// How a forward pass runs an operation: ops.run(Multiply{...}).
//
// An operation is a struct of arguments in its family's operations.h, with a `name` that no other has. The family's
// reference/ defines what it computes, and docs/arithmetic.md fixes how the fast back ends round. No operation's result
// for a row depends on the other rows of its step. Pointers are in the back end's memory, and arrays without a stride
// are dense.
#pragma once

#include <functional>
#include <string_view>
#include "ops/dependency.h"

namespace tandem::ops {

// What one call reads from memory, for reports of bandwidth. Each part comes from an optional member function of the
// operation's struct.
struct Traffic {
    const char* label = nullptr;                     // label(): tells calls of one operation apart
    uint64_t bytes = 0;                              // bytes_read(): the weights
    std::function<uint64_t(int position)> bytes_at;  // bytes_read_at(position): the KV cache, for one row
};

// A call of any operation. It points to the caller's struct.
struct AnyOperation {
    std::string_view name;
    const void* arguments;
    Traffic (*traffic_of)(const void* arguments);
};

// Operations run in the order of their calls, perhaps later. A back end refuses by name an operation that it lacks,
// and a shape that it does not support.
class Operations {
public:
    virtual ~Operations() = default;

    template <class Operation>
    void run(const Operation& op) {
        run_any({Operation::name, &op, traffic_of<Operation>});
    }
    virtual void run_any(const AnyOperation& op) = 0;
    // The point after every operation so far.
    [[nodiscard]] virtual Dependency now() const { return {}; }

private:
    template <class Operation>
    static Traffic traffic_of(const void* arguments) {
        [[maybe_unused]] const auto& op = *static_cast<const Operation*>(arguments);
        Traffic traffic;
        if constexpr (requires { op.label(); }) traffic.label = op.label();
        if constexpr (requires { op.bytes_read(); }) traffic.bytes = op.bytes_read();
        if constexpr (requires { op.bytes_read_at(0); })
            traffic.bytes_at = [op](int position) { return op.bytes_read_at(position); };
        return traffic;
    }
};

}  // namespace tandem::ops
