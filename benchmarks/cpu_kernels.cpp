// Times the main CPU kernels at DeepSeek V4 Flash's sizes, on one thread, for each vector instruction set that is
// present. Their weights may stay in the last-level cache, so this measures the arithmetic; `tandem bench` includes the
// memory.
#include <benchmark/benchmark.h>

#include "ops/backends/cpu/cpu.h"
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"
#include "ops/deepseek/cases/cases.h"
#include "ops/selftest/cases.h"

namespace tandem {
namespace {

using namespace selftest;
using ops::cpu::InstructionSet;
using enum TensorType;

constexpr int width = 4096, expert_width = 2048, depth = 16384;

void measure(benchmark::State& state, InstructionSet instruction_set, const Case& test, size_t weight_bytes = 0) {
    const auto device = ops::cpu::make_backend({1, instruction_set});
    device->prepare(case_limits);
    Stage stage(*device, test.rows, ops::int8_by_32);
    const Call call = test.set_up(stage);
    const Result first = stage.run(call, {test.rows, test.rows});
    if (!first.faults.empty()) return state.SkipWithError(first.faults.front().c_str());
    while (state.KeepRunning()) call({0, test.rows});
    state.SetItemsProcessed(state.iterations() * test.rows);
    if (weight_bytes > 0) state.SetBytesProcessed(state.iterations() * int64_t(weight_bytes));
}

int rows_of(const benchmark::State& state) { return int(state.range(0)); }

void dense(benchmark::State& state, InstructionSet instruction_set, TensorType type) {
    const Products products(rows_of(state), width, {{type, expert_width}});
    measure(state, instruction_set, products.test(), expert_width * gguf::row_bytes(type, width));
}

// Every row goes through one expert.
void experts(benchmark::State& state, InstructionSet instruction_set, TensorType gate, TensorType down) {
    const Experts one({rows_of(state), gate, gate, down, 1, 1, width, expert_width});
    measure(state, instruction_set, one.test(),
            expert_width * gguf::row_bytes(gate, width) * 2 + width * gguf::row_bytes(down, expert_width));
}

void attend(benchmark::State& state, InstructionSet instruction_set, int heads) {
    measure(state, instruction_set, attend_case({heads, 128, 4, {{depth, depth + rows_of(state)}}, 512}));
}

void select_keys(benchmark::State& state, InstructionSet instruction_set) {
    measure(state, instruction_set, select_case({64, 512, {{depth, depth + rows_of(state)}}}));
}

void mix_streams(benchmark::State& state, InstructionSet instruction_set) {
    measure(state, instruction_set, mix_case({rows_of(state), width, 6}));
}

// Each case runs with the rows of decode, of a verify step and of prefill.
void add_cases(InstructionSet instruction_set) {
    const auto add = [&](const std::string& name, auto function, auto... arguments) {
        const std::string whole = fmt::format("{}/{}", name, ops::cpu::name_of(instruction_set));
        // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the library keeps it
        benchmark::RegisterBenchmark(whole.c_str(), function, instruction_set, arguments...)
            ->ArgName("rows")
            ->ArgsProduct({{1, 5, 64}})
            ->UseRealTime()
            ->Unit(benchmark::kMicrosecond);
    };
    for (const TensorType type : {Q8_0, F16, Q6_K, ROCMFP4_FAST})
        add(fmt::format("dense/{}", gguf::size_of(type).name), dense, type);
    for (const auto& [gate, down] :
         {std::pair{IQ2_XXS, Q2_K}, {IQ2_S, IQ3_XXS}, {MXFP4, MXFP4}, {Q8_0, Q8_0}, {ROCMFP2, ROCMFP3}})
        add(fmt::format("experts/{}+{}", gguf::size_of(gate).name, gguf::size_of(down).name), experts, gate, down);
    for (const TensorType type : {IQ1_S, IQ1_M, IQ2_XXS, IQ2_XS, IQ3_S, Q3_K, Q4_K, Q5_K})
        add(fmt::format("experts/{}", gguf::size_of(type).name), experts, type, type);
    // A thread has all the heads of a row in prefill, and in decode perhaps four.
    for (const int heads : {4, 64}) add(fmt::format("attend/heads:{}", heads), attend, heads);
    add("select_keys", select_keys);
    add("mix_streams", mix_streams);
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) {
    using namespace tandem::ops::cpu;
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
    const std::vector<InstructionSet> supported = supported_instruction_sets();
    for (const InstructionSet instruction_set : supported)
        if (instruction_set != InstructionSet::Portable || supported.size() == 1) tandem::add_cases(instruction_set);
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
}
