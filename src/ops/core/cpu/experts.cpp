#include "ops/core/cpu/experts.h"

#include <numeric>

#include "base/error.h"
#include "ops/core/checks.h"
#include "ops/core/cpu/weights.h"

namespace tandem::ops::cpu {
namespace {

constexpr int wave_routes = 2048;
constexpr unsigned every_form = floats | int8_by_32 | int8_by_256;

}  // namespace

struct Experts::Layout {
    int32_t* ends;        // [experts]: where each expert's entries end in the two sorted lists
    int32_t* routes;      // sorted by expert
    int32_t* input_rows;  // the input row of each sorted route
    FloatRows gate, up;   // the projections of one wave
    Activations hidden;

    Layout(Arena& arena, int route_count, int expert_width, unsigned hidden_forms)
        : ends(arena.take<int32_t>(max_experts)),
          routes(arena.take<int32_t>(route_count)),
          input_rows(arena.take<int32_t>(route_count)),
          gate(arena.take_rows(std::min(route_count, wave_routes), expert_width)),
          up(arena.take_rows(std::min(route_count, wave_routes), expert_width)),
          hidden(arena.take_activations(std::min(route_count, wave_routes), expert_width, hidden_forms)) {}

    // Gives the number of routes that have an expert.
    [[nodiscard]] int sort_routes(const RunExperts& op) const {
        const int count = op.rows * op.used, experts = op.gate.count;
        std::fill_n(ends, experts, 0);
        for (const int32_t expert : std::span(op.chosen, count)) {
            if (expert == no_expert) continue;
            if (expert < 0 || expert >= experts) refuse("run_experts: there is no expert {} among {}", expert, experts);
            ++ends[expert];
        }
        std::exclusive_scan(ends, ends + experts, ends, 0);
        for (int route = 0; route < count; ++route) {
            if (op.chosen[route] == no_expert) continue;
            const int place = ends[op.chosen[route]]++;
            routes[place] = route;
            input_rows[place] = route / op.used;
        }
        return ends[experts - 1];
    }

    // Calls visit(expert, places) for each expert with routes in the wave.
    template <class Visit>
    void for_each_expert(const RunExperts& op, Range wave, const Visit& visit) const {
        for (int begin = wave.begin; begin < wave.end;) {
            const int expert = op.chosen[routes[begin]], end = std::min(ends[expert], wave.end);
            visit(expert, Range{begin, end});
            begin = end;
        }
    }
};

size_t Experts::scratch_bytes(const Limits& limits) {
    return Scratch::bytes<Layout>(limits.rows * limits.experts_used, limits.expert_width, every_form);
}

void Experts::prepare(const Limits& limits) {
    scratch_.hold<Layout>(limits.rows * limits.experts_used, limits.expert_width, every_form);
}

void Experts::run(const RunExperts& op) {
    for (const Matrix& matrix : {op.gate, op.up}) check_input("run_experts", op.input, matrix, form_for(matrix.type));
    for (const Matrix& matrix : {op.gate, op.down}) check_product_width("run_experts", matrix.role, matrix.inputs);

    const auto layout = scratch_.hold<Layout>(op.rows * op.used, op.down.inputs, unsigned(form_for(op.down.type)));
    const int count = layout.sort_routes(op);
    for (Range wave{0, 0}; wave.end < count;) {
        wave = {wave.end, std::min(wave.end + wave_routes, count)};
        // An expert's routes are split between waves only if they fill a wave by themselves.
        const int32_t* next = std::upper_bound(layout.ends, layout.ends + op.gate.count, wave.end);
        if (next != layout.ends && next[-1] > wave.begin) wave.end = next[-1];
        run_wave(op, layout, wave);
    }
}

void Experts::run_wave(const RunExperts& op, const Layout& layout, Range wave) {
    const auto job_of = [](const Matrix& matrix, int expert, Range places) {
        ProductJob job;
        job.weights = matrix.place_of(expert);
        job.type = matrix.type;
        job.codebooks = matrix.codebooks_of(expert);
        job.inputs = matrix.inputs;
        job.outputs = matrix.outputs;
        job.rows = places.size();
        return job;
    };

    layout.for_each_expert(op, wave, [&](int expert, Range places) {
        for (const auto& [matrix, out] : {std::pair(&op.gate, layout.gate), std::pair(&op.up, layout.up)}) {
            ProductJob job = job_of(*matrix, expert, places);
            job.input = op.input;
            job.input_rows = layout.input_rows + places.begin;
            job.out = {out.data + size_t(places.begin - wave.begin) * out.stride, out.stride};
            batch_.add(job);
        }
    });
    batch_.run();

    activate(workers_, {wave.size(), layout.gate, layout.up, op.clamp, layout.hidden});

    layout.for_each_expert(op, wave, [&](int expert, Range places) {
        ProductJob job = job_of(op.down, expert, places);
        job.input = layout.hidden.from_row(places.begin - wave.begin);
        job.out = {op.out, op.down.outputs};
        job.output_rows = layout.routes + places.begin;
        batch_.add(job);
    });
    batch_.run();
}

void activate(Workers& workers, const Activate& op) {
    workers.run_pieces(
        op.rows, op.out.width, workers.piece_for(op.rows, op.out.width, segment_width),
        [&](int row, Range columns, Workspace&) { kernels_for(workers.instruction_set()).activate(op, row, columns); });
}

}  // namespace tandem::ops::cpu
