// The fixture of every test that runs on each fast device: Cpu/Operation.* and Cuda/Operation.*.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "backend/harness/stage.h"

namespace tandem::test {

// One operation with seeded inputs, which can be set up on any back end.
struct Case {
    std::string description;
    int rows;
    std::function<Call(Stage&)> set_up;
};

// For float32 sums of some thousands of terms in another order, and the polynomials of numerics.h.
constexpr Tolerance float_noise{1e-5};

// What every back end of the tests is prepared for: the real model's sizes.
constexpr backend::Limits test_limits{.rows = 300,
                                      .context = 1 << 20,
                                      .width = 4096,
                                      .vocabulary = 129280,
                                      .heads = 64,
                                      .window = 128,
                                      .index_heads = 64,
                                      .index_top_k = 512,
                                      .experts = 256,
                                      .experts_used = 8,
                                      .expert_width = 2048,
                                      .approximate_weights = 1 << 22};

// The parameter is the name of an instruction set, or "Cuda". A process opens each device once.
class Operation : public testing::TestWithParam<std::string> {
protected:
    void SetUp() override;

    backend::Backend& device() { return *device_; }
    static bool on_gpu() { return GetParam() == "Cuda"; }
    // Whether the device runs hundreds of rows of the real sizes in moments. If not, a test uses fewer.
    static bool is_quick();

    // These run all the rows of the case in one call, and fail on a stray write too. The first also checks that the
    // CPU gives the same bytes with another number of threads and its fastest instruction set.
    void expect_like_reference(const Case& test, const Tolerance& tolerance);
    void expect_bits(const Case& test, const Planes& want);
    void expect_bits_of_one_cpu_thread(const Case& test);
    Planes results_of(const Case& test);

    // Calls of 2 to 9, 128, 129 and all the rows, and uneven chunks, give the bytes of one row at a time.
    void expect_batching_changes_nothing(const Case& test);
    // An output operand with a single form gets the bytes that it gets among all the others.
    void expect_each_form_stands_alone(const Case& test);

private:
    backend::Backend* device_ = nullptr;
};

}  // namespace tandem::test
