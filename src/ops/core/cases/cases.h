// The cases of the core operations. Those of the products are in product_case.h and expert_case.h.
#pragma once

#include "ops/core/operations.h"
#include "ops/selftest/conformance.h"

namespace tandem::selftest {

extern const Suite core_suite;
constexpr int case_vocabulary = 129280;
constexpr size_t case_approximate_weights = 1 << 22;

Case embed_case(TensorType type, int width, const Step& step);
Case look_up_case(TensorType type);

Case quantise_case(int rows, int width, bool normed);

struct AddNormShape {
    int rows, width;
    int routes = 0;
    bool dense = true;
};
Case add_norm_case(const AddNormShape& shape);

struct RouteShape {
    int rows, experts, used;
    bool hashed = false;
    bool normalise = true;
    bool tied = false;
    float mean_logit = 0;
    ops::Scoring scoring = ops::Scoring::SqrtSoftplus;
    int padding = 0;  // the last rows of each call
};
Case route_case(const RouteShape& shape);

constexpr float low_clamp = 3;  // low enough that many gates and ups reach it
Case activate_case(int rows, int width);

struct SampleShape {
    int vocabulary, seed;
    Step step;
    std::function<float(Random&)> logit;
};
Case sample_case(const char* kind, const SampleShape& shape);
// Few of its logits differ, so that most places among the best are decided by ties.
Case score_case(int rows, int vocabulary, int best);

}  // namespace tandem::selftest
