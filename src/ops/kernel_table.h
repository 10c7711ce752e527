// A back end's kernels, by the name of their operation. Each family adds its own when the back end is constructed.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>
#include "ops/limits.h"
#include "ops/operations.h"

namespace tandem::ops {

// What a family keeps on one back end between calls.
class FamilyState {
public:
    virtual ~FamilyState() = default;
    [[nodiscard]] virtual size_t scratch_bytes(const Limits& /*limits*/) const { return 0; }
    // After this, no operation of the family allocates within the limits.
    virtual void prepare(const Limits& limits) = 0;
};

// The key is a name, because a type's address is not the same in the program and in a GPU module.
class KernelTable {
public:
    // Each of these operations calls kernel(op).
    template <class... Operation, class Kernel>
    void add(Kernel kernel) {
        (insert(Operation::name, [kernel](const void* op) { kernel(*static_cast<const Operation*>(op)); }), ...);
    }
    // The same, after check(op) from the family's checks.h.
    template <class... Operation, class Kernel>
    void add_checked(Kernel kernel) {
        add<Operation...>([kernel](const auto& op) {
            check(op);
            kernel(op);
        });
    }
    // Constructs a FamilyState that lives as long as the table.
    template <class State, class... Arguments>
    State& add_state(Arguments&... arguments) {
        return static_cast<State&>(*states_.emplace_back(std::make_unique<State>(arguments...)));
    }

    // Refuses an operation that has no kernel.
    void run(const AnyOperation& op) const;
    // Both cover every state.
    [[nodiscard]] size_t scratch_bytes(const Limits& limits) const;
    void prepare(const Limits& limits);

private:
    using AnyKernel = std::function<void(const void* arguments)>;
    void insert(std::string_view name, AnyKernel kernel);

    std::unordered_map<std::string_view, AnyKernel> kernels_;
    std::vector<std::unique_ptr<FamilyState>> states_;
};

}  // namespace tandem::ops
