#include "ops/core/checks.h"
#include "base/error.h"
#include "base/format.h"
#include "ops/checks.h"

namespace tandem::ops {

void check_weights(const gguf::Tensor& tensor, Use use) {
    if (use != Use::Lookup && tensor.dims.at(0) % segment_width != 0)
        refuse("multiply: {} has rows of {} weights, which is not a multiple of {}", printable(tensor.name),
               tensor.dims[0], segment_width);
}

void check(const Limits& limits) {
    check_width("multiply", limits.width);
    check_at_most("quantise", "a norm of width", limits.width, max_norm_width);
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

void check(const AddNorm& op) {
    check_width("add_norm", op.out.width);
    check_at_most("add_norm", "a norm of width", op.out.width, max_norm_width);
    check_at_most("add_norm", "a route count of", op.finished.routes_per_row, max_experts_used);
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
    if (op.rounded.width == 0) return;
    if (op.products.size() != 1 || op.products.front().matrix.outputs != op.rounded.width)
        refuse("multiply: a rounded result of width {} needs one matrix of as many rows", op.rounded.width);
    check(op.rounding());
}

void check(const Quantise& op) {
    check_width("quantise", op.out.width);
    check_rows("quantise", op.input, op.out.width);
    if (op.norm_weight != nullptr) check_at_most("quantise", "a norm of width", op.out.width, max_norm_width);
}

void check(const Route& op) {
    check_rows("route", op.logits, op.experts);
    check_at_most("route", "an expert count of", op.experts, max_experts);
    check_at_most("route", "a route count of", op.used, std::min(op.experts, max_experts_used));
    if (op.scoring == Scoring::Softmax && (op.table != nullptr || op.bias != nullptr))
        refuse("route: softmax scoring takes no table and no bias");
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
    if (op.beside != nullptr) check(*op.beside);
}

void check(const Sample& op) {
    check_rows("sample", op.logits, op.vocabulary);
    check_at_most("sample", "a row count of", op.rows.count, max_decode_rows);
}

void check(const Score& op) {
    check_rows("score", op.logits, op.vocabulary);
    check_at_most("score", "a count of best logits of", op.best, std::min(op.vocabulary, max_best_logits));
}

}  // namespace tandem::ops
