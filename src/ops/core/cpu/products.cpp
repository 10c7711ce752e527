#include "ops/core/cpu/products.h"

#include "formats/quant/dequantise.h"

namespace tandem::ops::cpu {
namespace {

constexpr size_t batch_jobs = 512;

// A GEMV task reads this many bytes of weights. That takes a few microseconds, which is how long the last thread may
// keep the others waiting.
constexpr size_t stream_task_bytes = size_t{16} << 10;

// A float GEMM task reads its inputs again for every 16 outputs, so they are limited to what stays in the cache.
constexpr size_t float_task_bytes = size_t{768} << 10;

constexpr int min_tile_outputs = 64;
constexpr int tile_row_unit = 12;  // a multiple of every kernel's tile
constexpr int tasks_per_thread = 6;

int rows_of_task(const ProductJob& job) {
    if (job.rows <= max_gemv_rows) return job.rows;
    const int cached_rows = int(float_task_bytes / sizeof(float)) / job.inputs;
    const int unit = form_for(job.type) == floats ? tile_row_unit / 2 : tile_row_unit;
    const int most = form_for(job.type) == floats ? std::max(cached_rows / unit, 1) * unit : max_tile_rows;
    return round_up(divide_up(job.rows, divide_up(job.rows, most)), unit);
}

int outputs_of_streaming_task(const ProductJob& job, int threads) {
    // Floats are read four rows at a time, unless that would leave threads with none.
    const int unit = form_for(job.type) == floats ? std::min(divide_up(job.outputs, threads), 4) : lanes;
    return std::max(int(stream_task_bytes / gguf::row_bytes(job.type, job.inputs)) / unit, 1) * unit;
}

}  // namespace

Form form_for(gguf::TensorType type) {
    const int block = quant::input_block(type);
    return block == 0 ? floats : block == segment_width ? int8_by_256 : int8_by_32;
}

ProductBatch::ProductBatch(Workers& workers) : workers_(workers) { entries_.reserve(batch_jobs); }

void ProductBatch::add(const ProductJob& job) {
    if (job.rows == 0 || job.outputs == 0) return;
    if (entries_.size() == batch_jobs) run();
    entries_.push_back({job});
    entries_.back().job.serial = workers_.next_serial();
    entries_.back().job.read_pattern = workers_.read_pattern();
}

int ProductBatch::cut(int tile_outputs) {
    int tasks = 0;
    for (Entry& entry : entries_) {
        const ProductJob& job = entry.job;
        entry.task_rows = rows_of_task(job);
        entry.task_outputs = job.rows <= max_gemv_rows ? outputs_of_streaming_task(job, workers_.size()) : tile_outputs;
        entry.first_task = tasks;
        tasks += divide_up(job.rows, entry.task_rows) * divide_up(job.outputs, entry.task_outputs);
    }
    return tasks;
}

void ProductBatch::run() {
    // A wide tile packs its inputs less often, and a narrow one keeps more threads busy.
    int tile_outputs = max_tile_outputs, tasks = cut(tile_outputs);
    while (tasks < tasks_per_thread * workers_.size() && tile_outputs > min_tile_outputs)
        tasks = cut(tile_outputs /= 2);
    workers_.run(tasks, [this](int task, Workspace& workspace) { run_task(task, workspace); });
    entries_.clear();
}

void ProductBatch::run_task(int task, Workspace& workspace) const {
    const Entry& entry = *(std::ranges::upper_bound(entries_, task, {}, &Entry::first_task) - 1);
    const ProductJob& job = entry.job;
    const int index = task - entry.first_task, across = divide_up(job.outputs, entry.task_outputs);
    const int first_row = index / across * entry.task_rows, first_output = index % across * entry.task_outputs;
    const Range rows{first_row, std::min(first_row + entry.task_rows, job.rows)};
    const Range outputs{first_output, std::min(first_output + entry.task_outputs, job.outputs)};
    if (form_for(job.type) == floats) {
        kernels_for(workers_.instruction_set()).multiply_floats(job, rows, outputs);
    } else {
        kernels_for(workers_.instruction_set()).multiply_quantised(job, rows, outputs, workspace);
    }
}

}  // namespace tandem::ops::cpu
