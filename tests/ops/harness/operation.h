// The fixture of every test that runs on each fast device: Cpu/Operation.* and Cuda/Operation.*.
#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "ops/selftest/cases.h"

namespace tandem::test {

using namespace selftest;

// What every back end of the tests is prepared for.
constexpr ops::Limits test_limits = case_limits;

// The parameter is the name of an instruction set, or "Cuda". A process opens each device once.
class Operation : public testing::TestWithParam<std::string> {
protected:
    void SetUp() override;

    ops::Backend& device() { return *device_; }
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
    // Activations with a single form get the bytes that this form gets among all the others.
    void expect_each_form_stands_alone(const Case& test);

private:
    ops::Backend* device_ = nullptr;
};

using LargeOperation = Operation;

}  // namespace tandem::test
