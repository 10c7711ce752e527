// The case of multiply.
#pragma once

#include <fmt/core.h>

#include "ops/core/cases/cases.h"
#include "ops/core/cases/transcription.h"

namespace tandem::selftest {

struct MatrixShape {
    TensorType type;
    int outputs;
    int groups = 1;
};

// The inputs of one multiply, on the host.
struct Products {
    int rows, width;
    std::vector<MatrixShape> shapes;
    std::vector<Weights> weights;
    Floats input;
    bool approximate = false;
    bool rounds = false;  // whether the one product is also stored as activations

    Products(int row_count, int input_width, std::vector<MatrixShape> matrices)
        : rows(row_count), width(input_width), shapes(std::move(matrices)) {
        Random random(width + rows);
        for (const MatrixShape& shape : shapes)
            weights.push_back(random_weights(random, shape.type, width / shape.groups, shape.outputs));
        input = random.activations(size_t(rows) * width);
        // Blocks whose codes are all extreme, which overflow a careless 16-bit sum, and a block of zeros.
        if (rows > 1) std::fill_n(&input[width], ops::segment_width, -3.0F);
        if (rows > 2) std::fill_n(&input[2 * size_t(width)], ops::segment_width, 0.0F);
    }

    // Replaces the input by one that every form holds exactly, so that the reference multiplies the same numbers: small
    // integers and an outlier of 127 in every 32, times a power of two for each segment.
    void make_input_exact() {
        Random random(rows);
        for (size_t segment = 0; segment < input.size(); segment += ops::segment_width) {
            const float unit = 1 / float(4 << random.below(5));
            const auto values = std::span(input).subspan(segment, ops::segment_width);
            for (float& x : values) x = unit * float(random.below(31) - 15);
            for (size_t block = 0; block < values.size(); block += 32)
                values[block + random.below(32)] = unit * (random.below(2) == 0 ? 127.0F : -127.0F);
        }
    }

    static std::string plane_name(size_t index) { return fmt::format("product {}", index); }

    Call set_up(Stage& stage) const {
        unsigned forms = 0;
        std::vector<ops::Product> products;
        for (size_t i = 0; i < shapes.size(); ++i) {
            forms |= approximate ? stage.device.approximate_forms_for(shapes[i].type)
                                 : stage.device.forms_for(shapes[i].type, ops::Use::Product);
            products.push_back({stage.put_matrix(weights[i], ops::Use::Product),
                                stage.output_rows(plane_name(i), shapes[i].outputs), shapes[i].groups});
        }
        const ops::Activations activations = stage.put_activations(input, width, forms);
        const ops::Activations rounded = rounds ? stage.output_activations(shapes.front().outputs) : ops::Activations{};
        return [=, this, &stage](Slice slice) {
            std::vector<ops::Product> sliced = products;
            for (ops::Product& product : sliced) product.out = slice.of(product.out);
            stage.device.run(
                ops::Multiply{slice.count, slice.of(activations), sliced, approximate, {}, slice.of(rounded)});
        };
    }

    // The case points into this object.
    [[nodiscard]] Case test() const {
        std::string description = fmt::format("multiply, {} rows of {} by", rows, width);
        for (const MatrixShape& shape : shapes)
            description += fmt::format(" [{}, {} outputs, {} groups]", gguf::size_of(shape.type).name, shape.outputs,
                                       shape.groups);
        return {description, rows, [this](Stage& stage) { return set_up(stage); }};
    }

    // The results of the products whose bits are fixed: all but those on a GPU's 16-bit tensor cores.
    [[nodiscard]] Planes exact(const ops::Backend& device) const {
        Planes planes;
        for (size_t i = 0; i < shapes.size(); ++i) {
            if ((device.forms_for(shapes[i].type, ops::Use::Product) & (ops::halves | ops::bfloats)) != 0) continue;
            Plane& plane = planes.emplace_back(Plane{plane_name(i), size_t(shapes[i].outputs), {}});
            const size_t inputs = weights[i].inputs;
            const int group_outputs = shapes[i].outputs / shapes[i].groups;
            for (size_t part = 0; part < input.size() / inputs; ++part) {
                const Floats out = exact_product(weights[i], part % shapes[i].groups * group_outputs, group_outputs,
                                                 std::span(input).subspan(part * inputs, inputs));
                plane.values.insert(plane.values.end(), out.begin(), out.end());
            }
        }
        return planes;
    }
};

// Tensor cores truncate as they add, so a segment's 16 instructions can drift further than sums that round to nearest.
constexpr Tolerance product_noise{3 * float_noise.relative};

// Binary16 moves a weight by up to 2^-11 of itself.
constexpr Tolerance half_rounding{5e-4};

}  // namespace tandem::selftest
