// Each of the further weight types through every operation that reads weights.
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"
#include "ops/harness/operation.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

// One row, a few, and enough for the tiled kernels; a ragged last tile, and groups.
TEST_P(Operation, EachFurtherTypeFollowsTheWrittenArithmetic) {
    for (const TensorType type : further_types) {
        for (const Products& products : {Products(1, 2304, {{type, 21}}), Products(5, 512, {{type, 17}}),
                                         Products(35, 256, {{type, 17}}), Products(1, 512, {{type, 256, 2}})})
            expect_bits(products.test(), products.exact(device()));
    }
}

TEST_P(Operation, EachFurtherTypeMatchesTheReference) {
    for (const TensorType type : further_types) {
        Products products(9, 768, {{type, 77}});
        products.make_input_exact();
        expect_like_reference(products.test(), product_noise);
        expect_like_reference(look_up_case(type), {0});
        expect_like_reference(embed_case(type, 768, {{0, 3}}), {0});
    }
}

TEST_P(Operation, ExpertsOfMixedTypesReadTheirOwnCodebooks) {
    using enum TensorType;
    for (const int rows : {1, 13}) {
        const Experts experts({rows, ROCMFP2_MIX, ROCMFP3_MIX, ROCMFP3_MIX, 4, 3, 256, 256});
        expect_like_reference(experts.test(), experts.tolerance());
        if (rows == 1) expect_bits(experts.test(), experts.exact());
        expect_bits_of_one_cpu_thread(experts.test());
    }
}

TEST_P(Operation, AMixedMatrixWithoutCodebooksIsRefused) {
    const ops::Product product{{nullptr, TensorType::ROCMFP2_MIX, 256, 16, 1, "w"}, {nullptr, 16}};
    ops::Activations input;
    input.width = 256;
    EXPECT_EQ(refusal([&] {
                  device().run(ops::Multiply{1, input, {&product, 1}});
              }),
              "multiply: w lacks the codebooks of its type Q2_1_ROCMFP2_MIX");
}

TEST_P(Operation, ApproximateMultiplyExpandsThePublishedDenseTypes) {
    Products products(is_quick() ? 300 : 9, 512, {{TensorType::Q6_K, 40}, {TensorType::ROCMFP4_FAST, 50}});
    products.approximate = true;
    products.make_input_exact();
    expect_like_reference(products.test(), half_rounding);
}

TEST_P(LargeOperation, EachFurtherTypeIgnoresBatching) {
    for (const TensorType type : further_types) {
        expect_batching_changes_nothing(Products(300, 768, {{type, 141}}).test());
        expect_batching_changes_nothing(Products(20, 8192, {{type, 24}}).test());
        expect_batching_changes_nothing(Experts({is_quick() ? 300 : 12, type, type, type, 4, 2}).test());
    }
}

TEST_P(LargeOperation, AnExpertOfAnyTypesGivesTheSameBytesOnEveryDevice) {
    constexpr size_t count = std::size(further_types);
    for (size_t i = 0; i < count; ++i) {
        const TensorType gate = further_types[i], up = further_types[(i + 5) % count];
        const TensorType down = further_types[(i + 11) % count];
        const Experts one({1, gate, up, down});
        expect_bits(one.test(), one.exact());
        expect_like_reference(one.test(), one.tolerance());
        for (const int rows : {2, 11, 70}) expect_bits_of_one_cpu_thread(Experts({rows, gate, up, down}).test());
    }
}

}  // namespace
}  // namespace tandem::test
