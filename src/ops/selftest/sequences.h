// The sequences of a case: their rows, rings and pages.
#pragma once

#include <memory>

#include "ops/selftest/stage.h"

namespace tandem::selftest {

// The positions that one sequence has in a case. It has a history before them.
struct Positions {
    int begin, end;
};

using Step = std::vector<Positions>;

int row_count(const Step& step);
std::string describe(const Step& step);

// A case writes the history into a copy on the host, by the same address functions that operations use. Every run of
// the stage starts from that copy. Whatever the case does not write is poison.
class Sequences {
public:
    // Where the parts that a case chooses may start, past a ring's poison or a page's tokens.
    static constexpr size_t first_offset = 768;
    // A long sequence has this many pages of its own at either end. All the others are one page.
    static constexpr int own_pages = 24;

    struct Sizes {
        size_t ring_bytes = 0, page_bytes = 0;  // after first_offset
        int context = 0;                        // the bound given to calls of several rows; 0 is a fairly close one
    };

    // The stage owns the result.
    static Sequences& on(Stage& stage, const Step& step, const Sizes& sizes);
    Sequences(Stage& stage, const Step& step, const Sizes& sizes);

    // These rows have pointers into the host's copy, and the runs of a single call.
    std::vector<ops::Row> rows;
    // The first row of each sequence.
    [[nodiscard]] std::vector<ops::Row> starts() const;
    // Whether the page of this position is only another name for an earlier one.
    static bool is_alias(const ops::Row& row, int position);

    [[nodiscard]] ops::Rows on_device(Slice slice) const;

    // What the device has now, laid out as the host's copy.
    class Snapshot {
    public:
        explicit Snapshot(const Sequences& sequences);
        // The device's bytes for these of the host's copy. They may differ from it.
        std::vector<std::byte> take(const void* in_copy, size_t bytes);
        // Adds a fault if any other byte differs.
        void expect_rest_unchanged(Result& result) const;

    private:
        const Sequences& sequences_;
        std::vector<std::byte> bytes_;
    };

private:
    void reset(Batching batching);
    [[nodiscard]] std::byte* on_device(const std::byte* in_copy) const { return memory_ + (in_copy - copy_.data()); }

    ops::Backend& device_;
    int context_;
    std::vector<std::byte> copy_;
    std::vector<std::byte*> page_tables_;
    std::byte* memory_;
    std::byte** device_page_tables_;
    ops::Row* device_rows_;
};

}  // namespace tandem::selftest
