// A change to a kernel that only a long or wide prefill reaches makes the disk cache's entries stale.
#include <gmock/gmock.h>

#include "engine/altered_cpu.h"
#include "engine/serving.h"
#include "ops/deepseek/operations.h"
#include "ops/gqa/operations.h"
#include "support/files.h"

namespace tandem::test {
namespace {

using Alteration = std::function<void(const ops::AnyOperation&)>;

template <class Operation, class Alter>
Alteration altering(Alter alter) {
    return [alter](const ops::AnyOperation& op) {
        if (op.name == Operation::name) alter(*static_cast<const Operation*>(op.arguments));
    };
}

void flip_last_bit(float* value) {
    if (value != nullptr) *value = std::bit_cast<float>(std::bit_cast<uint32_t>(*value) ^ 1);
}

class ArithmeticProbe : public testing::Test {
protected:
    // The chunk is small, so that the fixed text reaches no wide kernel.
    static engine::Engine load(const models::SyntheticOptions& model, const Alteration& alteration) {
        const auto device = std::make_shared<AlteredCpu>();
        if (alteration) device->after_operation = alteration;
        return load_engine_on(device, model, {.chunk = 8, .max_context = 300});
    }

    void expect_noticed(const models::SyntheticOptions& model, std::initializer_list<Alteration> alterations) const {
        engine::Engine usual = load(model, nullptr);
        Served(usual, options).ask(job_for({1, 2, 3}, 1));
        const auto is_stale = [&](engine::Engine on) {
            return Served(on, options).take_log().find("will be rebuilt") != std::string::npos;
        };
        EXPECT_FALSE(is_stale(load_engine(model, {.device = "cpu", .max_context = 700})));
        for (const Alteration& alteration : alterations)
            EXPECT_TRUE(is_stale(load(model, alteration))) << "alteration " << &alteration - alterations.begin();
    }

    static bool is_late(const ops::Rows& rows) { return rows.at[0].position > 10'000; }

    TemporaryFolder folder;
    const engine::ServingOptions options{.cache = {.folder = folder / "cache"}};
};

TEST_F(ArithmeticProbe, ReachesTheGemmKernels) {
    expect_noticed(small_granite, {altering<ops::Multiply>([](const ops::Multiply& op) {
                                       if (op.rows > 64) flip_last_bit(op.products[0].out.data);
                                   }),
                                   altering<ops::RunExperts>([](const ops::RunExperts& op) {
                                       if (op.rows > 64) flip_last_bit(op.out);
                                   })});
}

TEST_F(ArithmeticProbe, ReachesSelectionAndLongCompressedAttention) {
    using ops::deepseek::Attend, ops::deepseek::SelectKeys;
    expect_noticed(small_model, {altering<SelectKeys>([](const SelectKeys& op) {
                                     if (is_late(op.rows)) op.selected[0] ^= 1;
                                 }),
                                 altering<Attend>([](const Attend& op) {
                                     if (is_late(op.rows) && op.rows.count == 1) flip_last_bit(op.out.values);
                                 })});
}

TEST_F(ArithmeticProbe, ReachesLongGroupedQueryAttention) {
    expect_noticed(small_granite, {altering<ops::gqa::Attend>([](const ops::gqa::Attend& op) {
                       if (is_late(op.rows)) flip_last_bit(op.out.values);
                   })});
}

}  // namespace
}  // namespace tandem::test
