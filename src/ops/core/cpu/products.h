// Divides matrix products among the threads. Threads divide rows and outputs, never a sum.
#pragma once

#include "ops/backends/cpu/workers.h"
#include "ops/core/cpu/kernels.h"

namespace tandem::ops::cpu {

// Gives the form of activations that weights of this type are multiplied by.
Form form_for(gguf::TensorType type);

// Runs independent products as one parallel loop, so that no thread waits between them.
class ProductBatch {
public:
    explicit ProductBatch(Workers& workers);

    // What the job points to must last until `run`. A full batch runs at once.
    void add(const ProductJob& job);
    void run();

private:
    struct Entry {
        ProductJob job;
        int task_rows = 0, task_outputs = 0;
        int first_task = 0;
    };

    // Cuts the jobs into tasks, and gives their number.
    int cut(int tile_outputs);
    void run_task(int task, Workspace& workspace) const;

    Workers& workers_;
    std::vector<Entry> entries_;
};

}  // namespace tandem::ops::cpu
