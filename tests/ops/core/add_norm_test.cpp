// Tests of add_norm.
#include <gmock/gmock.h>

#include "ops/core/operations.h"
#include "ops/harness/operation.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

TEST_P(Operation, AddNormMatchesTheReference) {
    for (const AddNormShape& shape : std::vector<AddNormShape>{
             {1, 1024},
             {.rows = 3, .width = 256, .dense = false},  // before the first sublayer
             {.rows = 8, .width = 1024, .routes = 8, .dense = false},
             {21, 1536, 3},
             {2, 8192, 8},
         })
        expect_like_reference(add_norm_case(shape), float_noise);
    expect_each_form_stands_alone(add_norm_case({3, 512, 2}));
}

TEST_P(Operation, AddNormIgnoresBatching) { expect_batching_changes_nothing(add_norm_case({130, 768, 8})); }

TEST_P(Operation, AddNormRefusesBadShapesByName) {
    const auto add_norm = [&](int width, int routes) {
        ops::AddNorm op{};
        op.out.width = width;
        op.finished.routes_per_row = routes;
        return refusal([&] { device().run(op); });
    };
    EXPECT_THAT(add_norm(1000, 0), testing::HasSubstr("add_norm: a width of 1000"));
    EXPECT_THAT(add_norm(8448, 0), testing::HasSubstr("add_norm: a norm of width 8448"));
    EXPECT_THAT(add_norm(1024, 9), testing::HasSubstr("add_norm: a route count of 9"));
}

}  // namespace
}  // namespace tandem::test
