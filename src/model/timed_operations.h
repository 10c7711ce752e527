// Passes operations to a back end, and marks the device's clock after each.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace tandem::model {

struct OperationTime {
    std::string name;
    int calls = 0;
    double seconds = 0;
    uint64_t bytes = 0;  // of weights and stored keys. An expert counts once for each route, up to all experts
};

class TimedOperations final : public backend::Operations {
public:
    explicit TimedOperations(backend::Backend& backend) : backend_(backend) {}

    // Forgets the earlier calls.
    void begin();
    // Of the calls since `begin`, as they last ran on `rows`, added up by name in order of first use.
    [[nodiscard]] std::vector<OperationTime> times(std::span<const backend::Row> rows) const;

    void embed(const backend::Embed& op) override;
    void mix_streams(const backend::MixStreams& op) override;
    void multiply(const backend::Multiply& op) override;
    void make_operand(const backend::MakeOperand& op) override;
    void store_keys(const backend::StoreKeys& op) override;
    void select_keys(const backend::SelectKeys& op) override;
    void attend(const backend::Attend& op) override;
    void remember(const backend::Remember& op) override;
    void route(const backend::Route& op) override;
    void activate(const backend::Activate& op) override;
    void run_experts(const backend::RunExperts& op) override;
    void sample(const backend::Sample& op) override;
    void accept(const backend::Accept& op) override;
    void look_up(const backend::LookUp& op) override;
    void fork(const backend::Fork& op) override;
    void borrow(const backend::Borrow& op) override;
    void await(const backend::Await& op) override;
    void raise(const backend::Raise& op) override;
    void copy_rows(const backend::CopyRows& op) override;

private:
    using BytesAtPosition = std::function<uint64_t(int position)>;

    struct Call {
        std::string name;
        uint64_t bytes;
        BytesAtPosition row_bytes;
    };

    void done(std::string name, uint64_t bytes = 0, BytesAtPosition row_bytes = nullptr);

    backend::Backend& backend_;
    std::vector<Call> calls_;
};

}  // namespace tandem::model
