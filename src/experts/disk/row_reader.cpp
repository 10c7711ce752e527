#include "experts/disk/row_reader.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/watched_file.h"
#include "device/cpu/pages.h"

namespace tandem::experts {
namespace {

// An SSD needs about this many reads in flight for its full rate.
constexpr int rows_in_flight = 256;
constexpr size_t row_room = 2 * DiskReader::block_bytes;

}  // namespace

void RowReader::read(const gguf::Tensor& table, std::span<const uint32_t> rows, std::span<std::byte> out) {
    if (table.file != nullptr && !table.resident) {
        try {
            return read_from_disk(table, rows, out);
        } catch (...) {
            disk_.reset();
            throw;
        }
    }
    const size_t bytes = table.bytes / table.dims[1];
    for (size_t i = 0; i < rows.size(); ++i) {
        if (table.mapped == nullptr) {
            table.read(rows[i] * bytes, out.subspan(i * bytes, bytes));
        } else {
            std::memcpy(&out[i * bytes], table.mapped + rows[i] * bytes, bytes);
        }
    }
    if (table.file != nullptr) table.file->check_unchanged();
}

void RowReader::read_from_disk(const gguf::Tensor& table, std::span<const uint32_t> rows, std::span<std::byte> out) {
    if (!rooms_) rooms_ = device::cpu::allocate_pages(rows_in_flight * row_room);
    if (!disk_) disk_.emplace(tables_);
    const size_t bytes = table.bytes / table.dims[1];
    std::vector<uint32_t> order(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](uint32_t place) { return rows[place]; });

    struct Read {
        std::span<const uint32_t> places;  // in `out`, all of one row
        const std::byte* bytes;
    };
    std::array<Read, rows_in_flight> reads{};
    std::vector<int> idle(rows_in_flight);
    std::iota(idle.begin(), idle.end(), 0);
    for (auto next = order.begin(); next != order.end() || idle.size() < reads.size();) {
        for (; next != order.end() && !idle.empty(); idle.pop_back()) {
            const uint32_t row = rows[*next];
            const auto end = std::find_if(next, order.end(), [&](uint32_t place) { return rows[place] != row; });
            const int tag = idle.back();
            reads[tag] = {{next, end}, disk_->add(table, row * bytes, bytes, rooms_.get() + tag * row_room, tag)};
            next = end;
        }
        disk_->submit();
        for (const int tag : disk_->finished(true)) {
            for (const uint32_t place : reads[tag].places) std::memcpy(&out[place * bytes], reads[tag].bytes, bytes);
            idle.push_back(tag);
        }
    }
}

}  // namespace tandem::experts
