#include "ops/selftest/sequences.h"

#include <fmt/core.h>

#include <algorithm>

namespace tandem::selftest {
namespace {

using namespace ops;

constexpr int most_pages = 2 * Sequences::own_pages + 1;

int page_count(int end) { return divide_up(end, page_tokens); }

// Pages are counted from the last, so that pages do not lie in the order of their positions.
int physical_page(int page, int pages) {
    if (pages <= most_pages || page >= pages - Sequences::own_pages) return pages - 1 - page;
    return most_pages - 1 - std::min(page, Sequences::own_pages);
}

}  // namespace

int row_count(const Step& step) {
    int rows = 0;
    for (const Positions& run : step) rows += run.end - run.begin;
    return rows;
}

std::string describe(const Step& step) {
    std::string text = "positions";
    for (const Positions& run : step) text += fmt::format(" [{}, {})", run.begin, run.end);
    return text;
}

Sequences& Sequences::on(Stage& stage, const Step& step, const Sizes& sizes) {
    const auto sequences = std::make_shared<Sequences>(stage, step, sizes);
    stage.before_run([sequences](Batching batching) { sequences->reset(batching); });
    return *sequences;
}

Sequences::Sequences(Stage& stage, const Step& step, const Sizes& sizes)
    : device_(stage.device), context_(sizes.context) {
    const size_t ring_bytes = round_up<size_t>(first_offset + sizes.ring_bytes + 1, 256);
    const size_t page_bytes = round_up<size_t>(first_offset + sizes.page_bytes + 1, 256);
    const auto bytes_of = [&](Positions run) {
        return ring_bytes + page_bytes * std::min(page_count(run.end), most_pages);
    };
    size_t bytes = 0;
    size_t table_entries = 0;
    for (const Positions& run : step) {
        bytes += bytes_of(run);
        table_entries += page_count(run.end);
        context_ = std::max(context_, round_up(run.end, 2048));
    }
    copy_.assign(bytes, poison);
    page_tables_.resize(table_entries);

    std::byte* rings = copy_.data();
    std::byte** table = page_tables_.data();
    for (const Positions& run : step) {
        const int pages = page_count(run.end);
        for (int page = 0; page < pages; ++page)
            table[page] = rings + ring_bytes + page_bytes * physical_page(page, pages);
        for (int position = run.begin; position < run.end; ++position)
            rows.push_back({0, position, run.begin, run.end, rings, table});
        rings += bytes_of(run);
        table += pages;
    }

    memory_ = stage.put(copy_);
    std::vector<std::byte*> translated = page_tables_;
    for (std::byte*& page : translated) page = on_device(page);
    device_page_tables_ = stage.put(translated);
    device_rows_ = stage.put(rows);
}

std::vector<Row> Sequences::starts() const {
    std::vector<Row> first_rows;
    for (const Row& row : rows)
        if (row.position == row.run_begin) first_rows.push_back(row);
    return first_rows;
}

bool Sequences::is_alias(const Row& row, int position) {
    const int page = position / page_tokens;
    return page > 0 && row.pages[page] == row.pages[page - 1];
}

Rows Sequences::on_device(Slice slice) const {
    // A single row gets the tightest bound, so that comparing it with a batch shows that the bound orders no sum.
    return {device_rows_ + slice.first, slice.count, slice.count == 1 ? rows[slice.first].position + 1 : context_};
}

void Sequences::reset(Batching batching) {
    std::vector<Row> step(rows.begin(), rows.begin() + batching.rows);
    for (int index = 0; index < batching.rows; ++index) {
        Row& row = step[index];
        const int call_begin = index - index % batching.rows_per_call;
        const int call_end = std::min(call_begin + batching.rows_per_call, batching.rows);
        row.run_begin = std::max(row.run_begin, row.position - (index - call_begin));
        row.run_end = std::min(row.run_end, row.position + (call_end - index));
        row.rings = on_device(row.rings);
        row.pages = device_page_tables_ + (row.pages - page_tables_.data());
    }
    device_.upload(device_rows_, step.data(), step.size() * sizeof(Row));
    device_.upload(memory_, copy_.data(), copy_.size());
}

Sequences::Snapshot::Snapshot(const Sequences& sequences) : sequences_(sequences), bytes_(sequences.copy_.size()) {
    sequences.device_.download(bytes_.data(), sequences.memory_, bytes_.size());
}

std::vector<std::byte> Sequences::Snapshot::take(const void* in_copy, size_t bytes) {
    std::byte* own = bytes_.data() + (static_cast<const std::byte*>(in_copy) - sequences_.copy_.data());
    std::vector<std::byte> taken(own, own + bytes);
    std::memcpy(own, in_copy, bytes);
    return taken;
}

void Sequences::Snapshot::expect_rest_unchanged(Result& result) const {
    const std::vector<std::byte>& copy = sequences_.copy_;
    if (std::memcmp(bytes_.data(), copy.data(), copy.size()) == 0) return;
    const std::byte* stray = &*std::mismatch(copy.begin(), copy.end(), bytes_.begin()).first;

    // The nearest start below it says which ring or page it is in.
    const std::byte* start = copy.data();
    std::string place;
    const auto consider = [&](const std::byte* candidate, const std::string& name) {
        if (candidate < start || candidate > stray) return;
        start = candidate;
        place = name;
    };
    for (const Row& row : sequences_.starts()) {
        consider(row.rings, fmt::format("the rings of the run from {}", row.run_begin));
        for (int page = 0; page < page_count(row.run_end); ++page)
            consider(row.pages[page], fmt::format("page {} of the run from {}", page, row.run_begin));
    }
    result.faults.push_back(fmt::format("a stray write at byte {} of {}; the case's own parts start at {}",
                                        stray - start, place, first_offset));
}

}  // namespace tandem::selftest
