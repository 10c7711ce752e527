// Tests of multiply, for every weight type.
#include <gmock/gmock.h>

#include "ops/core/cases/product_case.h"
#include "ops/harness/operation.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

using namespace ops;

// One segment and many; a ragged last tile, less than a tile, and more tiles than a GPU has processors; groups.
std::vector<Products> products_of(TensorType type) {
    return {{1, 256, {{type, 32}}},     {3, 1280, {{type, 77}}},     {8, 4096, {{type, 50}}},
            {2, 8192, {{type, 33}}},    {1, 256, {{type, 4500}}},    {19, 768, {{type, 141}}},
            {2, 768, {{type, 384, 3}}}, {9, 1024, {{type, 256, 2}}}, {1, 4096, {{type, 256, 2}}}};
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

// One row has kernels of its own, and some of those add in 16 bits. The last width is the CPU's limit.
TEST_P(Operation, MultiplyTakesOneRowOfExtremeCodes) {
    for (const TensorType type : weight_types) {
        for (const auto& [width, outputs] : {std::pair(256, 1), {768, 333}, {on_gpu() ? 8192 : 65536, 3}}) {
            Products products(1, width, {{type, outputs}});
            std::ranges::fill(products.input, -3.0F);
            if (const Planes want = products.exact(device()); !want.empty()) expect_bits(products.test(), want);
        }
    }
}

TEST_P(Operation, MultiplyTakesAnOddVocabularyAndASmallRouter) {
    using enum TensorType;
    std::vector<Products> cases{{1, 1024, {{F32, 32}}}, {5, 1536, {{F32, 40}}}, {150, 1536, {{F32, 40}}}};
    for (const TensorType type : {Q8_0, Q6_K, BF16})
        for (const int rows : {1, 40}) cases.push_back({rows, 256, {{type, is_quick() && rows == 1 ? 49155 : 1027}}});
    for (Products& products : cases) {
        products.make_input_exact();
        expect_like_reference(products.test(), product_noise);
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
    for (const int rows : {5, 300}) {
        Products products(rows, 512, mixed_matrices());
        products.approximate = true;
        products.make_input_exact();
        expect_like_reference(products.test(), half_rounding);
    }
}

// A GPU's GEMV rounds in the same kernel if blocks of 32 are the only form, and the matrix is this large.
TEST_P(Operation, MultiplyRoundsItsResult) {
    for (const TensorType type : {TensorType::Q8_0, TensorType::Q2_K}) {
        for (const int rows : {1, 5, 9}) {
            Products products(rows, 512, {{type, 8192, 2}});
            products.rounds = true;
            products.make_input_exact();
            expect_like_reference(products.test(), product_noise);
            expect_each_form_stands_alone(products.test());
        }
    }
    Products approximate(300, 256, {{TensorType::Q8_0, 256}});
    approximate.approximate = approximate.rounds = true;
    approximate.make_input_exact();
    expect_like_reference(approximate.test(), half_rounding);
}

TEST_P(Operation, MultiplyRefusesToRoundIntoAnotherWidth) {
    const Product product{{nullptr, TensorType::Q8_0, 256, 512}, {nullptr, 512}};
    Activations narrow;
    narrow.width = 256;
    const Multiply op{1, narrow, {&product, 1}, false, {}, narrow};
    EXPECT_THAT(refusal([&] { device().run(op); }), testing::HasSubstr("multiply: a rounded result of width 256"));
}

TEST_P(Operation, MultiplyIgnoresBatching) {
    for (const TensorType type : weight_types) {
        expect_batching_changes_nothing(Products(300, 768, {{type, 37}}).test());
        expect_batching_changes_nothing(Products(20, 4096, {{type, 24}}).test());
        // Only a matrix that fills a GPU gets the GEMM's wide blocks.
        if (on_gpu()) expect_batching_changes_nothing(Products(140, 768, {{type, 5500}}).test());
    }
    expect_batching_changes_nothing(Products(129, 512, mixed_matrices()).test());
}

}  // namespace
}  // namespace tandem::test
