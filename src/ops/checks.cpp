#include "ops/checks.h"

#include "base/error.h"
#include "base/format.h"

namespace tandem::ops {
namespace {

void check_rows(const char* operation, const FloatRows& rows, int width) {
    if (rows.stride < width || rows.stride % 4 != 0 || reinterpret_cast<uintptr_t>(rows.data) % 16 != 0)
        refuse("{}: a row stride of {} is not supported; rows of {} floats must be 16-byte aligned and not overlap",
               operation, rows.stride, width);
}

void check_width(const char* operation, int width) {
    if (width <= 0 || width % segment_width != 0)
        refuse("{}: a width of {} is not supported; it must be a multiple of {}", operation, width, segment_width);
}

void check_at_most(const char* operation, const char* what, int value, int limit) {
    if (value > limit) refuse("{}: {} {} is not supported; the limit is {}", operation, what, value, limit);
}

void check_copy(const char* operation, const void* from, const void* to, size_t bytes) {
    if ((reinterpret_cast<uintptr_t>(from) | reinterpret_cast<uintptr_t>(to) | bytes) % 16 != 0)
        refuse("{}: a copy of {} bytes is not supported; sizes and addresses are multiples of 16", operation, bytes);
}

void check_ratio(const char* operation, const Compressed& rows) {
    if (rows.ratio != 0 && rows.ratio != 4 && rows.ratio != page_tokens)
        refuse("{}: a compression ratio of {} is not supported", operation, rows.ratio);
}

}  // namespace

void check_weights(const gguf::Tensor& tensor, Use use) {
    if (use != Use::Lookup && tensor.dims.at(0) % segment_width != 0)
        refuse("multiply: {} has rows of {} weights, which is not a multiple of {}", printable(tensor.name),
               tensor.dims[0], segment_width);
}

void check(const Limits& limits) {
    check_width("mix_streams", limits.width);
    check_at_most("mix_streams", "a width of", limits.width, max_norm_width);
    check_width("run_experts", limits.expert_width);
    check_at_most("route", "an expert count of", limits.experts, max_experts);
    check_at_most("route", "a route count of", limits.experts_used, max_experts_used);
}

void check_input(const char* operation, const Activations& input, const Matrix& matrix, unsigned forms) {
    const auto lacks = [&](Form form, const void* plane) { return (forms & form) != 0 && plane == nullptr; };
    if (lacks(floats, input.values) || lacks(halves, input.half_values) || lacks(bfloats, input.bfloat_values) ||
        lacks(int8_by_32, input.by_32.codes) || lacks(int8_by_256, input.by_256.codes))
        refuse("{}: the input is not in the form that {} weights need", operation, gguf::size_of(matrix.type).name);
}

void check_codebooks(const char* operation, const Matrix& matrix) {
    if (gguf::codebook_levels(matrix.type) > 0 && matrix.codebooks == nullptr)
        refuse("{}: {} lacks the codebooks of its type {}", operation, matrix.role, gguf::size_of(matrix.type).name);
}

void check(const MixStreams& op) {
    check_width("mix_streams", op.out.width);
    check_at_most("mix_streams", "a width of", op.out.width, max_norm_width);
    check_at_most("mix_streams", "a route count of", op.finished.routes_per_row, max_experts_used);
    for (const FloatRows& rows : {op.mean, op.collapsed})
        if (rows.data != nullptr) check_rows("mix_streams", rows, op.out.width);
    if (op.weights.outputs != stream_count && op.weights.outputs != stream_count + mixing_width)
        refuse("mix_streams: {} outputs are not supported", op.weights.outputs);
}

void check(const Multiply& op) {
    check_at_most("multiply", "a matrix count of", int(op.products.size()), max_products);
    for (const Product& product : op.products) {
        const Matrix& matrix = product.matrix;
        check_width("multiply", matrix.inputs);
        check_codebooks("multiply", matrix);
        check_rows("multiply", product.out, matrix.outputs);
        if (matrix.inputs * product.groups != op.input.width)
            refuse("multiply: {} reads {} values, but its input has {}", matrix.role, matrix.inputs * product.groups,
                   op.input.width);
        if (product.groups > 1 && matrix.outputs % (product.groups * group_output_unit) != 0)
            refuse("multiply: {} has {} rows in {} groups; a group must be a multiple of {} rows", matrix.role,
                   matrix.outputs, product.groups, group_output_unit);
    }
}

void check(const Quantise& op) {
    check_width("quantise", op.out.width);
    check_rows("quantise", op.input, op.out.width);
    if (op.norm_weight != nullptr) check_at_most("quantise", "a norm of width", op.out.width, max_norm_width);
}

void check(const StoreKeys& op) {
    check_rows("store_keys", op.projected, head_width);
    check_ratio("store_keys", op.attention.out);
    check_ratio("store_keys", op.indexer.out);
}

void check(const SelectKeys& op) {
    check_rows("select_keys", op.queries, op.heads * index_width);
    check_rows("select_keys", op.head_weights, op.heads);
    if (op.keys.ratio != 4) refuse("select_keys: a compression ratio of {} is not supported", op.keys.ratio);
}

void check(const Attend& op) {
    check_rows("attend", op.queries, op.heads * head_width);
    check_ratio("attend", op.compressed);
    if (op.out.width != op.heads * head_width)
        refuse("attend: {} heads do not fill an output of width {}", op.heads, op.out.width);
    check_at_most("attend", "a window of", op.window_length, op.window.slots + int(!op.sees_run));
}

void check(const AppendKv& op) {
    for (const RingBuffer& recent : op.recent)
        if (recent.entry_bytes % 16 != 0) refuse("remember: entries of {} bytes are not supported", recent.entry_bytes);
}

void check(const Route& op) {
    check_rows("route", op.logits, op.experts);
    check_at_most("route", "an expert count of", op.experts, max_experts);
    check_at_most("route", "a route count of", op.used, std::min(op.experts, max_experts_used));
}

void check(const Activate& op) {
    check_width("activate", op.out.width);
    check_rows("activate", op.gate, op.out.width);
    check_rows("activate", op.up, op.out.width);
}

void check(const RunExperts& op) {
    check_width("run_experts", op.input.width);
    check_width("run_experts", op.down.inputs);
    check_at_most("run_experts", "an expert count of", op.gate.count, max_experts);
    check_at_most("run_experts", "a route count of", op.used, max_experts_used);
    for (const Matrix& matrix : {op.gate, op.up, op.down}) check_codebooks("run_experts", matrix);
    for (const Matrix& matrix : {op.gate, op.up})
        if (matrix.inputs != op.input.width || matrix.outputs != op.down.inputs || op.down.outputs != op.input.width)
            refuse("run_experts: the shapes of gate, up and down do not fit an input of width {}", op.input.width);
}

void check(const Sample& op) {
    check_rows("sample", op.logits, op.vocabulary);
    check_at_most("sample", "a row count of", op.rows.count, max_decode_rows);
}

void check(const Dispatch& op) {
    check_at_most("fork", "a route count of", op.division.routes, max_dispatched_routes);
    for (const Dispatch::Payload& payload : op.payloads) check_copy("fork", payload.from, payload.to, payload.bytes);
}

void check(const FetchExperts& op) {
    check_at_most("borrow", "a slot count of", op.slots, max_fetched);
    for (const FetchExperts::Part& part : op.parts)
        for (const std::byte* to : {part.raw, part.ready})
            check_copy("borrow", part.lender.data, to, part.lender.file_bytes());
}

void check(const CopyRows& op) { check_copy("copy_rows", op.from, op.to, op.row_bytes); }

}  // namespace tandem::ops
