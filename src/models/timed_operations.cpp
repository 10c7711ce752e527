#include "models/timed_operations.h"

#include <algorithm>

#include "base/error.h"

namespace tandem::models {

using namespace ops;

void TimedOperations::begin() {
    calls_.clear();
    backend_.mark(0);
}

void TimedOperations::done(std::string name, uint64_t bytes, BytesAtPosition row_bytes) {
    calls_.push_back({std::move(name), bytes, std::move(row_bytes)});
    if (calls_.size() >= Backend::max_marks) refuse("a step has too many operations to time them one by one");
    backend_.mark(int(calls_.size()));
}

std::vector<OperationTime> TimedOperations::times(std::span<const Row> rows) const {
    const std::vector<double> marks = backend_.marks(int(calls_.size()) + 1);
    std::vector<OperationTime> times;
    for (size_t i = 0; i < calls_.size(); ++i) {
        const Call& call = calls_[i];
        auto time = std::ranges::find(times, call.name, &OperationTime::name);
        if (time == times.end()) time = times.insert(time, {call.name});
        ++time->calls;
        time->seconds += marks[i + 1] - marks[i];
        time->bytes += call.bytes;
        if (call.row_bytes)
            for (const Row& row : rows) time->bytes += call.row_bytes(row.position);
    }
    return times;
}

void TimedOperations::embed(const Embed& op) {
    backend_.embed(op);
    done("embed", op.rows.count * gguf::row_bytes(op.table.type, op.table.inputs));
}

void TimedOperations::mix_streams(const MixStreams& op) {
    backend_.mix_streams(op);
    done("mix_streams", sizeof(float) * op.weights.outputs * stream_count * op.out.width);
}

void TimedOperations::multiply(const Multiply& op) {
    backend_.multiply(op);
    uint64_t bytes = 0;
    for (const Product& product : op.products) bytes += product.matrix.file_bytes();
    // Named after the first matrix, which every layer has.
    done(std::string("multiply ") + op.products.front().matrix.role, bytes);
}

void TimedOperations::quantise(const Quantise& op) {
    backend_.quantise(op);
    done("quantise");
}

void TimedOperations::store_keys(const StoreKeys& op) {
    backend_.store_keys(op);
    done("store_keys");
}

void TimedOperations::select_keys(const SelectKeys& op) {
    backend_.select_keys(op);
    done("select_keys", 0,
         [keys = op.keys](int position) { return uint64_t(keys.visible(position)) * keys.entry_bytes; });
}

void TimedOperations::attend(const Attend& op) {
    backend_.attend(op);
    done("attend", 0, [op](int position) {
        const int visible = op.compressed.visible(position);
        const int compressed = op.selected != nullptr ? std::min(visible, op.top_k) : visible;
        return uint64_t(std::min(position + 1, op.window_length) + compressed) * op.window.entry_bytes;
    });
}

void TimedOperations::remember(const AppendKv& op) {
    backend_.remember(op);
    done("remember");
}

void TimedOperations::route(const Route& op) {
    backend_.route(op);
    done("route");
}

void TimedOperations::activate(const Activate& op) {
    backend_.activate(op);
    done("activate");
}

void TimedOperations::run_experts(const RunExperts& op) {
    backend_.run_experts(op);
    const int experts = std::min(op.rows * op.used, op.gate.count);
    done("run_experts", experts * (op.gate.file_bytes() + op.up.file_bytes() + op.down.file_bytes()));
}

void TimedOperations::sample(const Sample& op) {
    backend_.sample(op);
    done("sample", sizeof(float) * op.rows.count * op.vocabulary);
}

void TimedOperations::accept(const Accept& op) {
    backend_.accept(op);
    done("accept");
}

void TimedOperations::look_up(const LookUp& op) {
    backend_.look_up(op);
    done("look_up");
}

void TimedOperations::fork(const Dispatch& op) {
    backend_.fork(op);
    done("fork");
}

void TimedOperations::borrow(const FetchExperts& op) {
    backend_.borrow(op);
    done("borrow");
}

void TimedOperations::await(const Await& op) {
    backend_.await(op);
    done("await");
}

void TimedOperations::raise(const Raise& op) {
    backend_.raise(op);
    done("raise");
}

void TimedOperations::copy_rows(const CopyRows& op) {
    backend_.copy_rows(op);
    done("copy_rows");
}

}  // namespace tandem::models
