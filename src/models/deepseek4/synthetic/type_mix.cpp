#include "models/deepseek4/synthetic/type_mix.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "models/synthetic/builder.h"

namespace tandem::models::deepseek4 {
namespace {

using Type = gguf::TensorType;

// The first layer is always one of them, so that small models have the exception too.
bool is_excepted(const TypeMix::Exception& exception, uint32_t layer) {
    return layer * exception.count % 43 < exception.count;
}

TypeMix everywhere(Type type) {
    return {type, type, type, type, type, type, type, type, type, {}, {}, {}, {}, {}, {}, 0};
}

// A mixed type stands wherever a codebook table can cover it, and its fixed twin elsewhere.
TypeMix of_one_type(Type type) {
    if (gguf::codebook_levels(type) == 0) return everywhere(type);
    TypeMix mix = everywhere(type == Type::ROCMFP3_MIX ? Type::ROCMFP3 : Type::ROCMFP2);
    mix.attention = mix.down = type;
    if (type == Type::ROCMFP2_MIX) mix.gate_and_up = type;
    return mix;
}

// The types of the embedding and the output are not published. These give the files' sizes.
TypeMix strix(Type gate_and_up, Type down, TypeMix::Exception other_down = {}) {
    TypeMix mix = everywhere(Type::ROCMFP4_FAST);
    mix.embedding = mix.output = Type::Q6_K;
    mix.gate_and_up = gate_and_up;
    mix.down = down;
    mix.other_down = other_down;
    return mix;
}

// These are the types that llama.cpp's converter writes.
TypeMix converted() {
    TypeMix mix = everywhere(Type::Q8_0);
    mix.embedding = mix.output = mix.minor = Type::BF16;
    mix.mixing = Type::F32;
    mix.gate_and_up = mix.down = Type::MXFP4;
    return mix;
}

// These are the types of unsloth's upload of V4 from 4 August.
TypeMix dynamic_iq3_xxs() {
    TypeMix mix = converted();
    mix.embedding = mix.output = mix.shared = Type::Q6_K;
    mix.query_rank = Type::Q6_K;
    mix.minor = Type::Q8_0;
    mix.routers = Type::BF16;
    mix.index_weights = Type::F32;
    mix.gate_and_up = Type::IQ2_XS;
    mix.other_gate_and_up = {Type::IQ3_XXS, 18};
    mix.rare_gate_and_up = {Type::IQ3_S, 1};
    mix.down = Type::IQ3_XXS;
    mix.other_down = {Type::MXFP4, 2};
    return mix;
}

// Only the size of unsloth's V4.1 file is known, and the types in it. These give that size.
TypeMix dynamic_iq1_s() {
    TypeMix mix = converted();
    mix.embedding = mix.output = Type::Q6_K;
    mix.query_rank = mix.shared = Type::Q5_K;
    mix.index_queries = Type::BF16;
    mix.gate_and_up = Type::IQ1_S;
    mix.down = Type::IQ1_M;
    mix.other_down = {Type::IQ2_XXS, 21};
    return mix;
}

}  // namespace

Type TypeMix::gate_and_up_of(uint32_t layer) const {
    if (is_excepted(rare_gate_and_up, layer)) return rare_gate_and_up.type;
    return is_excepted(other_gate_and_up, layer) ? other_gate_and_up.type : gate_and_up;
}

Type TypeMix::down_of(uint32_t layer) const { return is_excepted(other_down, layer) ? other_down.type : down; }

TypeMix type_mix(std::string_view name) {
    const std::string folded = synthetic::folded_name(name);
    if (folded == "q2") return {};
    if (folded == "q4") return {.gate_and_up = Type::Q4_K, .down = Type::Q4_K, .file_type = 15};
    if (folded == "rocmfp2-strix") return strix(Type::ROCMFP2, Type::ROCMFP3);
    if (folded == "mix-strix") return strix(Type::ROCMFP2_MIX, Type::ROCMFP3_MIX, {Type::ROCMFP2_MIX, 15});
    if (folded == "mxfp4") return converted();
    if (folded == "ud-iq3-xxs") return dynamic_iq3_xxs();
    if (folded == "ud-iq1-s") return dynamic_iq1_s();
    if (const std::optional<Type> type = synthetic::single_type(name)) return of_one_type(*type);
    refuse(
        "there are no synthetic types '{}'; choose q2, q4, rocmfp2-strix, mix-strix, mxfp4, ud-iq3-xxs, ud-iq1-s, or "
        "one type as in all-q5_k",
        printable(name));
}

}  // namespace tandem::models::deepseek4
