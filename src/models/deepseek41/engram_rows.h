// Brings the Engram rows of a step from the disk to the device. While the device works on one chunk of a prompt, a
// thread reads the rows of the next.
#pragma once

#include <future>

#include "models/deepseek41/engram_table.h"
#include "models/deepseek41/tensors.h"

namespace tandem::models::deepseek41 {

class EngramRows final : public HostInputs {
public:
    EngramRows(const Config& config, const Tensors& tensors, const Binding& binding);

    [[nodiscard]] std::span<const int> layers() const override { return hash_.layers; }
    void begin_step(std::span<const TokenRun> runs) override { runs_ = runs; }
    void supply(device::Device& device, int layer) override;

    // The table rows of the step's rows from `first_row` on, in the device's memory.
    [[nodiscard]] ops::Matrix on_device(int layer, int first_row, int rows) const;

private:
    using Gathered = std::vector<std::vector<std::byte>>;  // for each table
    struct ReadAhead {
        std::vector<int32_t> tokens;  // the chunk's, after those before it that its n-grams reach
        int first = 0;                // the chunk's place in them
        std::shared_future<Gathered> rows{};
    };

    [[nodiscard]] int table_of(int layer) const;
    // The bytes of a table that were read ahead for the first rows of a run.
    [[nodiscard]] std::span<const std::byte> read_ahead_for(const TokenRun& run, int table) const;
    void read_ahead(const TokenRun& run);

    const EngramHash& hash_;
    std::span<const gguf::Tensor* const> tables_;
    std::vector<std::byte*> on_device_;  // for each table
    std::span<const TokenRun> runs_;
    std::vector<uint32_t> rows_;
    std::vector<std::byte> bytes_;
    experts::RowReader reader_, ahead_reader_;
    ReadAhead ahead_;  // it waits for its thread, so it goes before the reader does
};

}  // namespace tandem::models::deepseek41
