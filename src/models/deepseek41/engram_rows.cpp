#include "models/deepseek41/engram_rows.h"

#include <algorithm>

namespace tandem::models::deepseek41 {

EngramRows::EngramRows(const Config& config, const Tensors& tensors, const Binding& binding)
    : hash_(config.engram), tables_(tensors.tables), reader_(tables_), ahead_reader_(tables_) {
    for (const gguf::Tensor* table : tables_)
        on_device_.push_back(
            binding.arena.take(size_t(binding.capacity.step_rows()) * hash_.columns() * gathered_bytes(*table)));
}

int EngramRows::table_of(int layer) const { return int(std::ranges::find(hash_.layers, layer) - hash_.layers.begin()); }

ops::Matrix EngramRows::on_device(int layer, int first_row, int rows) const {
    const int table = table_of(layer);
    const size_t offset = size_t(first_row) * hash_.columns() * gathered_bytes(*tables_[table]);
    return {on_device_[table] + offset,
            gathered_type(*tables_[table]),
            engram_row_width,
            rows * hash_.columns(),
            1,
            "engram"};
}

void EngramRows::supply(device::Device& device, int layer) {
    const int table = table_of(layer);
    const size_t token_bytes = hash_.columns() * gathered_bytes(*tables_[table]);
    std::byte* to = on_device_[table];
    // The rows of adjacent runs are read together, so that a decode step waits for the disk once.
    const auto read_and_upload = [&] {
        if (rows_.empty()) return;
        bytes_.resize(rows_.size() * gathered_bytes(*tables_[table]));
        gather_rows(reader_, *tables_[table], rows_, bytes_);
        device.upload(to, bytes_.data(), bytes_.size());
        to += bytes_.size();
        rows_.clear();
    };
    rows_.clear();
    for (const TokenRun& run : runs_) {
        const std::span<const std::byte> ready = read_ahead_for(run, table);
        if (!ready.empty()) {
            read_and_upload();
            device.upload(to, ready.data(), ready.size());
            to += ready.size();
        }
        hash_.add_rows(table, run.sequence, int(run.sequence.size()) - run.rows + int(ready.size() / token_bytes),
                       rows_);
    }
    read_and_upload();
    const auto goes_on = std::ranges::find_if(runs_, [](const TokenRun& run) { return !run.upcoming.empty(); });
    if (layer == hash_.layers.back() && goes_on != runs_.end()) read_ahead(*goes_on);
}

std::span<const std::byte> EngramRows::read_ahead_for(const TokenRun& run, int table) const {
    const int begin = int(run.sequence.size()) - run.rows;
    if (!ahead_.rows.valid() || std::min(begin, hash_.longest_ngram - 1) != ahead_.first) return {};
    const auto same =
        std::ranges::mismatch(ahead_.tokens, run.sequence.subspan(begin - ahead_.first)).in1 - ahead_.tokens.begin();
    if (same <= ahead_.first) return {};
    const std::vector<std::byte>& bytes = ahead_.rows.get()[table];
    return std::span(bytes).first(
        std::min(bytes.size(), (same - ahead_.first) * hash_.columns() * gathered_bytes(*tables_[table])));
}

// The next chunk is likely to be as long as this one. No step waits for a read that it has no use for.
void EngramRows::read_ahead(const TokenRun& run) {
    if (ahead_.rows.valid() && ahead_.rows.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    const auto before = run.sequence.last(std::min<size_t>(run.sequence.size(), hash_.longest_ngram - 1));
    const auto chunk = run.upcoming.first(std::min<size_t>(run.upcoming.size(), run.rows));
    ahead_ = {{before.begin(), before.end()}, int(before.size())};
    ahead_.tokens.insert(ahead_.tokens.end(), chunk.begin(), chunk.end());
    ahead_.rows = std::async(std::launch::async, [this] {
        Gathered gathered(tables_.size());
        try {
            for (size_t table = 0; table < tables_.size(); ++table) {
                std::vector<uint32_t> rows;
                hash_.add_rows(int(table), ahead_.tokens, ahead_.first, rows);
                gathered[table].resize(rows.size() * gathered_bytes(*tables_[table]));
                gather_rows(ahead_reader_, *tables_[table], rows, gathered[table]);
            }
        } catch (const std::exception&) {
            return Gathered(tables_.size());  // the step then reads them itself, and reports what is wrong
        }
        return gathered;
    });
}

}  // namespace tandem::models::deepseek41
