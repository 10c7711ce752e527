// The self-test of what other owners need.
#include "formats/quant/types.h"
#include "ops/exchange/cases/cases.h"

namespace tandem::selftest {

namespace {

void test_dispatch(Conformance& test) {
    for (const bool of_several : {false, true}) {
        test.like_reference(dispatch_case(of_several), {0});
        test.device.prepare(test.limits);  // drops the graph
    }
}

constexpr Subject exchange_subjects[] = {
    {"arrange, restore",
     [](Conformance& test) {
         for (const TensorType type : quant::AllTypes::ids) test.like_reference(move_case(type), {0});
     }},
    {"fetch_experts",
     [](Conformance& test) {
         for (const TensorType type : quant::AllTypes::ids) test.like_reference(fetch_case(type), {0});
         // A GPU repacks the first of these types after the copy, and not the second.
         for (const TensorType type : {TensorType::IQ2_XXS, TensorType::F16})
             test.like_reference(fetch_case(type, true), {0});
     }},
    {"graphs and dispatch", test_dispatch},
};

void exchange_short_form(Conformance& test, std::span<const TensorType> types) {
    if (!types.empty()) test.like_reference(fetch_case(types.back()), {0});
    test_dispatch(test);
}

}  // namespace

constinit const Suite exchange_suite{exchange_subjects, exchange_short_form};

}  // namespace tandem::selftest
