// Passes operations to a back end, and marks the device's clock after each.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ops/backend.h"
#include "tandem/base/activity.h"

namespace tandem::models {

class TimedOperations final : public ops::Operations {
public:
    explicit TimedOperations(ops::Backend& backend) : backend_(backend) {}

    // Forgets the earlier calls.
    void begin();
    // Of the calls since `begin`, as they last ran on `rows`, added up by name in order of first use. An
    // expert's bytes count once for each route, up to all experts.
    [[nodiscard]] std::vector<OperationTime> times(std::span<const ops::Row> rows) const;

    void embed(const ops::Embed& op) override;
    void mix_streams(const ops::MixStreams& op) override;
    void multiply(const ops::Multiply& op) override;
    void quantise(const ops::Quantise& op) override;
    void store_keys(const ops::StoreKeys& op) override;
    void select_keys(const ops::SelectKeys& op) override;
    void attend(const ops::Attend& op) override;
    void remember(const ops::AppendKv& op) override;
    void route(const ops::Route& op) override;
    void activate(const ops::Activate& op) override;
    void run_experts(const ops::RunExperts& op) override;
    void sample(const ops::Sample& op) override;
    void accept(const ops::Accept& op) override;
    void look_up(const ops::LookUp& op) override;
    void fork(const ops::Dispatch& op) override;
    void borrow(const ops::FetchExperts& op) override;
    void await(const ops::Await& op) override;
    void raise(const ops::Raise& op) override;
    void copy_rows(const ops::CopyRows& op) override;

private:
    using BytesAtPosition = std::function<uint64_t(int position)>;

    struct Call {
        std::string name;
        uint64_t bytes;
        BytesAtPosition row_bytes;
    };

    void done(std::string name, uint64_t bytes = 0, BytesAtPosition row_bytes = nullptr);

    ops::Backend& backend_;
    std::vector<Call> calls_;
};

}  // namespace tandem::models
