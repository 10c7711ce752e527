// multiply, for every weight type.
#include "backend/harness/operation.h"
#include "backend/harness/transcription.h"

namespace tandem::test {
namespace {

using namespace backend;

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

    Products(int row_count, int input_width, std::vector<MatrixShape> matrices)
        : rows(row_count), width(input_width), shapes(std::move(matrices)) {
        Random random(width + rows);
        for (const MatrixShape& shape : shapes)
            weights.push_back(random_weights(random, shape.type, width / shape.groups, shape.outputs));
        input = random.activations(size_t(rows) * width);
        // Blocks whose codes are all extreme, which overflow a careless 16-bit sum, and a block of zeros.
        if (rows > 1) std::fill_n(&input[width], segment_width, -3.0F);
        if (rows > 2) std::fill_n(&input[2 * size_t(width)], segment_width, 0.0F);
    }

    // Replaces the input by one that every form holds exactly, so that the reference multiplies the same numbers: small
    // integers and an outlier of 127 in every 32, times a power of two for each segment.
    void make_input_exact() {
        Random random(rows);
        for (size_t segment = 0; segment < input.size(); segment += segment_width) {
            const float unit = 1 / float(4 << random.below(5));
            const auto values = std::span(input).subspan(segment, segment_width);
            for (float& x : values) x = unit * float(random.below(31) - 15);
            for (size_t block = 0; block < values.size(); block += 32)
                values[block + random.below(32)] = unit * (random.below(2) == 0 ? 127.0F : -127.0F);
        }
    }

    static std::string plane_name(size_t index) { return fmt::format("product {}", index); }

    Call set_up(Stage& stage) const {
        unsigned forms = 0;
        std::vector<Product> products;
        for (size_t i = 0; i < shapes.size(); ++i) {
            forms |= approximate ? stage.device.approximate_forms_for(shapes[i].type)
                                 : stage.device.forms_for(shapes[i].type, Use::Product);
            products.push_back({stage.put_matrix(weights[i], Use::Product),
                                stage.output_rows(plane_name(i), shapes[i].outputs), shapes[i].groups});
        }
        const Operand operand = stage.put_operand(input, width, forms);
        return [=, this, &stage](Slice slice) {
            std::vector<Product> sliced = products;
            for (Product& product : sliced) product.out = slice.of(product.out);
            stage.device.multiply({slice.count, slice.of(operand), sliced, approximate});
        };
    }

    // Valid while this lives.
    [[nodiscard]] Case test() const {
        std::string description = fmt::format("multiply, {} rows of {} by", rows, width);
        for (const MatrixShape& shape : shapes)
            description += fmt::format(" [{}, {} outputs, {} groups]", gguf::size_of(shape.type).name, shape.outputs,
                                       shape.groups);
        return {description, rows, [this](Stage& stage) { return set_up(stage); }};
    }

    // Of the products whose bits are fixed: all but those on a GPU's 16-bit matrix units.
    [[nodiscard]] Planes exact(const Backend& device) const {
        Planes planes;
        for (size_t i = 0; i < shapes.size(); ++i) {
            if ((device.forms_for(shapes[i].type, Use::Product) & (halves | bfloats)) != 0) continue;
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

// Matrix units truncate as they add, so a segment's 16 instructions can drift further than sums that round to nearest.
constexpr Tolerance product_noise{3 * float_noise.relative};

// One segment and many; a ragged last tile, less than a tile, and more tiles than a GPU has processors; groups.
std::vector<Products> products_of(TensorType type) {
    return {{1, 256, {{type, 32}}},     {3, 1280, {{type, 77}}},    {8, 4096, {{type, 50}}},
            {2, 8192, {{type, 33}}},    {1, 256, {{type, 4500}}},   {19, 768, {{type, 141}}},
            {2, 768, {{type, 384, 3}}}, {9, 1024, {{type, 256, 2}}}};
}

std::vector<MatrixShape> mixed_matrices() {
    std::vector<MatrixShape> shapes;
    for (const TensorType type : weight_types) shapes.push_back({type, 20 + 7 * int(shapes.size())});
    shapes.push_back({TensorType::Q8_0, 256, 2});
    return shapes;
}

TEST_P(Operation, MultiplyMatchesTheReference) {
    for (const TensorType type : weight_types) {
        for (Products& products : products_of(type)) {
            products.make_input_exact();
            expect_like_reference(products.test(), product_noise);
        }
    }
}

TEST_P(Operation, MultiplyFollowsTheWrittenArithmetic) {
    for (const TensorType type : weight_types) {
        std::vector<Products> cases = products_of(type);
        cases.push_back({3, 512, {{type, 1}}});
        for (const Products& products : cases)
            if (const Planes want = products.exact(device()); !want.empty()) expect_bits(products.test(), want);
    }
}

TEST_P(Operation, MultiplyTakesMatricesOfMixedTypes) {
    for (const int rows : {1, 5, 21}) {
        Products products(rows, 512, mixed_matrices());
        expect_bits(products.test(), products.exact(device()));
        products.make_input_exact();
        expect_like_reference(products.test(), product_noise);
    }
}

TEST_P(Operation, ApproximateMultiplyMatchesTheReference) {
    // Binary16 moves a weight by up to 2^-11 of itself.
    constexpr Tolerance half_rounding{5e-4};
    for (const int rows : {5, 300}) {
        Products products(rows, 512, mixed_matrices());
        products.approximate = true;
        products.make_input_exact();
        expect_like_reference(products.test(), half_rounding);
    }
}

TEST_P(Operation, MultiplyIgnoresBatching) {
    for (const TensorType type : weight_types) {
        expect_batching_changes_nothing(Products(300, 768, {{type, 37}}).test());
        expect_batching_changes_nothing(Products(20, 4096, {{type, 24}}).test());
    }
    expect_batching_changes_nothing(Products(129, 512, mixed_matrices()).test());
}

}  // namespace
}  // namespace tandem::test
