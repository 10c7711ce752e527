// Tests of mix_streams.
#include "ops/deepseek/operations.h"
#include "ops/harness/operation.h"

namespace tandem::test {
namespace {

using namespace ops;
using namespace ops::deepseek;

TEST_P(Operation, MixStreamsMatchesTheReference) {
    for (const MixShape& shape : std::vector<MixShape>{
             {1, 4096},
             {8, 4096, 6},
             {3, 256, 8},
             {21, 1280, 1},
             {.rows = 2, .width = 4096, .first = true},
             {.rows = 10, .width = 256, .first = true},
             {.rows = 5, .width = 4096, .routes = 6, .outputs = stream_count},
             {.rows = 12, .width = 768, .routes = 2, .outputs = stream_count},
             {.rows = 3, .width = 512, .routes = 6, .dense = false},
             {.rows = 5, .width = 768, .routes = 6, .for_drafter = true},
             {.rows = 4, .width = 512, .sinkhorn_rounds = 1},
             {.rows = 4, .width = 512, .sinkhorn_rounds = 2},
         })
        expect_like_reference(mix_case(shape), float_noise);
    expect_each_form_stands_alone(mix_case({3, 512, 2}));
}

TEST_P(Operation, MixStreamsIgnoresBatching) {
    expect_batching_changes_nothing(mix_case({300, 256, 3}));
    expect_batching_changes_nothing(mix_case({is_quick() ? 129 : 10, 4096, 6}));
    expect_batching_changes_nothing(mix_case({.rows = 20, .width = 768, .routes = 6, .outputs = stream_count}));
}

}  // namespace
}  // namespace tandem::test
