#include "ops/selftest/selftest.h"

#include <chrono>

#include "base/error.h"
#include "formats/quant/types.h"
#include "ops/backends/reference/reference.h"
#include "ops/core/cases/expert_case.h"
#include "ops/core/cases/product_case.h"
#include "ops/selftest/conformance.h"

namespace tandem::selftest {
namespace {

using enum TensorType;

// More than any tuning leaves to the narrow kernels.
constexpr int prefill_rows = 70;

class Examination {
public:
    Examination(ops::Backend& device, ops::Limits limits)
        : device_(device), reference_(ops::reference::make_backend({})), limits_(limits) {
        limits_.approximate_weights = 0;
        device.prepare(limits_);
        reference_->prepare(limits_);
    }

    Outcome conduct(const char* name, const std::function<void(Examination&)>& examine) {
        const auto start = std::chrono::steady_clock::now();
        outcome_ = {name};
        try {
            examine(*this);
        } catch (const RunError& error) {
            outcome_.faults.emplace_back(error.what());
        }
        outcome_.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        return outcome_;
    }

    void like_reference(const Case& test, Tolerance tolerance) {
        Staged ours = staged(test);
        ours.compare("against the reference", ours.run(), Staged(test, *reference_, on_fault()).run(), tolerance);
    }

    // Also: the kernels of decode give the bytes that those of prefill gave.
    void in_any_batch(const Case& test, Tolerance tolerance) {
        Staged ours = staged(test);
        const Planes whole = ours.run();
        if (ours.compare("against the reference", whole, Staged(test, *reference_, on_fault()).run(), tolerance))
            compare_decode(ours, test, whole);
    }

    void multiply(int rows, int width, const MatrixShape& shape) {
        Products products(rows, width, {shape});
        products.make_input_exact();
        in_any_batch(products.test(), product_noise);
    }

    // The bits that every device must give, which is what lets an expert move between them.
    void experts(const ExpertShape& shape) {
        const Experts experts(shape);
        const Case test = experts.test();
        Staged ours = staged(test);
        const Planes whole = ours.run();
        if (ours.compare("against the written arithmetic", whole, experts.exact())) compare_decode(ours, test, whole);
    }

    void attend(const AttendShape& shape) { in_any_batch(attend_case(shape), attend_tolerance(!device_.is_host())); }

    void sample(int vocabulary, int seed) {
        const auto logit = [](Random& random) { return 2 * random.normal(); };
        like_reference(sample_case("spread", {vocabulary, seed, {{295, 300}, {0, 3}}, logit}), {0});
    }

    void approximate() {
        ops::Limits limits = limits_;
        limits.approximate_weights = case_limits.approximate_weights;
        try {
            device_.prepare(limits);
        } catch (const InputError& missing_library) {
            outcome_.skipped = missing_library.what();
            return;
        }
        for (const TensorType type : quant::AllTypes::ids) {
            Products products(260, 512, {{type, 45}, {type, 256, 2}});
            products.approximate = true;
            products.make_input_exact();
            like_reference(products.test(), half_rounding);
        }
    }

    void handover() {
        like_reference(handover_case(), {0});
        device_.prepare(limits_);  // forgets the recording
    }

private:
    FaultHandler on_fault() {
        return [this](const std::string& fault) { outcome_.faults.push_back(fault); };
    }

    Staged staged(const Case& test) {
        ++outcome_.cases;
        return {test, device_, on_fault()};
    }

    static void compare_decode(Staged& ours, const Case& test, const Planes& whole) {
        const int rows = std::min(test.rows, 11);
        for (const int rows_per_call : {1, ops::max_decode_rows})
            ours.compare(fmt::format("calls of {} rows against one of {}", rows_per_call, test.rows),
                         ours.run({rows, rows_per_call}), whole);
    }

    ops::Backend& device_;
    std::unique_ptr<ops::Backend> reference_;
    ops::Limits limits_;
    Outcome outcome_;
};

struct Subject {
    const char* name;
    void (*examine)(Examination&);
};

constexpr Subject subjects[] = {
    {"embed, look_up",
     [](Examination& exam) {
         for (const TensorType type : quant::AllTypes::ids) {
             exam.like_reference(embed_case(type, 768, {{0, 3}, {120, 140}}), {0});
             exam.like_reference(look_up_case(type), float_noise);
         }
     }},
    {"mix_streams",
     [](Examination& exam) {
         exam.in_any_batch(mix_case({40, 4096, 6}), float_noise);
         exam.like_reference(mix_case({.rows = 2, .width = 4096, .first = true}), float_noise);
         exam.like_reference(mix_case({.rows = 5, .width = 768, .routes = 6, .outputs = 4}), float_noise);
         exam.like_reference(mix_case({.rows = 5, .width = 768, .routes = 6, .for_drafter = true}), float_noise);
     }},
    {"quantise, activate",
     [](Examination& exam) {
         exam.in_any_batch(operand_case(21, 1280, false), {0});
         exam.in_any_batch(operand_case(9, 8192, true), float_noise);
         exam.in_any_batch(activate_case(21, 2048), float_noise);
     }},
    {"multiply",
     [](Examination& exam) {
         for (const TensorType type : quant::AllTypes::ids) {
             exam.multiply(140, 768, {type, 77});
             exam.multiply(8, 4096, {type, 50});
             exam.multiply(9, 512, {type, 256, 2});
         }
     }},
    {"multiply, approximate", [](Examination& exam) { exam.approximate(); }},
    {"store_keys, append_kv",
     [](Examination& exam) {
         for (const StoreShape& shape : std::vector<StoreShape>{
                  {0, {{5, 8}, {1048570, 1048576}}}, {4, {{250, 290}, {2, 13}}}, {128, {{120, 260}}}})
             exam.in_any_batch(store_case(shape), key_tolerance);
     }},
    {"select_keys",
     [](Examination& exam) {
         for (const SelectShape& shape :
              std::vector<SelectShape>{{8, 8, {{0, 48}}},
                                       {64, 512, {{5000, 5010}, {90, 92}}},
                                       {.heads = 8, .top_k = 512, .step = {{6000, 6010}}, .distinct_keys = 3},
                                       {8, 512, {{100000, 100002}}}})
             exam.in_any_batch(select_case(shape), {0});
     }},
    {"attend",
     [](Examination& exam) {
         exam.attend({8, 32, 0, {{0, 45}}});
         exam.attend({20, 20, 4, {{2, 6}, {130, 137}}});
         exam.attend({64, 128, 4, {{3000, 3009}}, 512});
         exam.attend({64, 128, 128, {{379, 388}}});
         const AttendShape drafter{.heads = 64, .window = 128, .ratio = 0, .step = {{300, 305}}, .sees_run = true};
         exam.like_reference(attend_case(drafter), attend_tolerance(true));
     }},
    {"route",
     [](Examination& exam) {
         exam.in_any_batch(route_case({40, 256, 6}), float_noise);
         exam.in_any_batch(route_case({.rows = 12, .experts = 256, .used = 6, .hashed = true}), float_noise);
         exam.in_any_batch(route_case({.rows = 11, .experts = 160, .used = 6, .tied = true}), float_noise);
     }},
    {"run_experts",
     [](Examination& exam) {
         for (const TensorType type : quant::AllTypes::ids) {
             exam.experts({13, type, type, type, 3, 2, 256, 256});
             const Experts experts({8, type, type, type});
             exam.like_reference(experts.test(), experts.tolerance());
         }
         exam.experts({prefill_rows, IQ2_XXS, IQ2_XXS, Q2_K, 2, 3, 256, 256});
         exam.experts({1, IQ2_XXS, IQ2_XXS, Q2_K, 1, 1, 4096, 2048});
     }},
    {"sample, accept",
     [](Examination& exam) {
         for (const int seed : {0, 1, 2}) exam.sample(2001, seed);
         exam.sample(case_limits.vocabulary, 3);
         for (const int kept : {1, 3, 6}) exam.like_reference(accept_case(kept), {0});
     }},
    {"arrange, restore",
     [](Examination& exam) {
         for (const TensorType type : quant::AllTypes::ids) exam.like_reference(move_case(type), {0});
     }},
    {"fetch_experts",
     [](Examination& exam) {
         for (const TensorType type : quant::AllTypes::ids) exam.like_reference(borrow_case(type), {0});
     }},
    {"graphs and handover", [](Examination& exam) { exam.handover(); }},
};

}  // namespace

void run_all(ops::Backend& device, const std::function<void(const Outcome&)>& report) {
    Examination exam(device, case_limits);
    for (const Subject& subject : subjects) report(exam.conduct(subject.name, subject.examine));
}

Outcome run_short_form(ops::Backend& device, std::span<const gguf::TensorType> types) {
    ops::Limits limits = case_limits;
    limits.rows = prefill_rows;
    limits.context = 2048;
    return Examination(device, limits).conduct("the short form", [&](Examination& exam) {
        for (const TensorType type : types) exam.multiply(prefill_rows, 256, {type, 24});
        if (!types.empty()) exam.experts({2, types.back(), types.back(), types.back(), 2, 2, 256, 256});
        exam.like_reference(mix_case({2, 256, 2}), float_noise);
        exam.like_reference(store_case({4, {{6, 9}}}), key_tolerance);
        exam.like_reference(select_case({8, 8, {{200, 202}}}), {0});
        exam.attend({8, 32, 4, {{150, 159}}});
        exam.like_reference(route_case({2, 256, 6}), float_noise);
        exam.sample(383, 0);
        if (!types.empty()) exam.like_reference(borrow_case(types.back()), {0});
        exam.handover();
    });
}

}  // namespace tandem::selftest
