// Whole models of each weight type and of the published files' mixes.
#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>

#include "engine/rig.h"
#include "formats/gguf/writer.h"
#include "formats/quant/types.h"
#include "models/deepseek4/synthetic/drafter.h"
#include "models/synthetic/generator.h"
#include "ops/backends/devices/devices.h"
#include "support/files.h"

namespace tandem::test {
namespace {

using gguf::TensorType;

// Without selection, as in the golden case whose limits apply here.
models::SyntheticOptions model_of_types(const std::string& types) {
    return {.layers = 4, .top_k = 512, .types = types};
}

std::vector<float> logits_of(engine::ModelFile file, engine::Options options, const Tokens& tokens) {
    options.max_context = int(tokens.size());
    engine::Engine engine(std::move(file), options);
    engine.load();
    std::vector<float> logits;
    engine.open_session().prefill(tokens, {.on_logits = collect_into(logits)});
    return logits;
}

engine::ModelFile file_of_types(const std::string& types) {
    return engine::ModelFile(models::make_synthetic(model_of_types(types)));
}

// Half of the experts are hot, and a hotness table that favours the others makes them all swap. Main fetches too.
Split restless_layout(experts::Holds holds) {
    const experts::Hotness zeros(4, 16);
    Split split{top_of_each_layer(zeros, 8), holds, 5, true, zeros, std::chrono::seconds(60)};
    for (std::vector<uint64_t>& counts : split.prior.counts) std::fill(counts.begin() + 8, counts.end(), 1000);
    split.fetch_quota = fetching_one_in(3);
    return split;
}

class ModelOfTypes : public testing::TestWithParam<std::tuple<std::string, const char*>> {
protected:
    void SetUp() override {
        if (const std::string reason = why_absent(device()); !reason.empty()) GTEST_SKIP() << reason;
    }
    static std::string types() { return std::get<0>(GetParam()); }
    static std::string device() { return std::get<1>(GetParam()); }

    const Tokens tokens = random_tokens(44);
    const models::Capacity sizes{.context = 44, .chunk = 44};
};

TEST_P(ModelOfTypes, MatchesTheReference) {
    const std::vector<float> got = logits_of(file_of_types(types()), {.device = device()}, tokens);
    const std::vector<float> want = logits_of(file_of_types(types()), {.reference = true}, tokens);
    const size_t width = want.size() / tokens.size();
    std::vector<double> errors;
    for (size_t at = 0; at < want.size(); at += width)
        errors.push_back(relative_error(std::span(got).subspan(at, width), std::span(want).subspan(at, width)));
    std::ranges::sort(errors);
    // Rounding flips routes, so the sharp limit is for the lower quartile.
    EXPECT_LT(errors[errors.size() / 4], 0.04);
    EXPECT_LT(errors.back(), 0.5);
}

TEST_P(ModelOfTypes, IsIdenticalAcrossRowsChunksAndOwners) {
    const models::SyntheticOptions model = model_of_types(types());
    Rig alone(model, ops::open_device(device()), sizes);
    const Outcome want = alone.decoded(tokens);
    EXPECT_TRUE(alone.identical(alone.decoded(tokens, 5), want));
    for (const int chunk : {13, 44}) EXPECT_TRUE(alone.identical(alone.prefilled(tokens, chunk), want)) << chunk;

    std::vector<std::string> peers{"cpu"};
    if (device() != "cpu") peers.push_back(device());
    for (const std::string& peer : peers) {
        SCOPED_TRACE("with the second owner " + peer);
        Rig rig(model, ops::open_device(device(), 2, {0, 2}), sizes,
                second_owner(ops::open_device(peer, 2, {1, 2}), restless_layout(experts::Holds::Cold)));
        EXPECT_TRUE(rig.identical(rig.prefilled(tokens, 44), want));
        // The later passes read experts that have moved in each direction.
        for (int pass = 0; pass < 2 || (pass < 20 && rig.owners().swaps() < 8); ++pass)
            EXPECT_TRUE(rig.identical(rig.decoded(tokens, 4), want)) << "pass " << pass;
        EXPECT_GE(rig.owners().swaps(), 8U);
        EXPECT_LT(rig.owners().decode_activity().main_routes, rig.owners().decode_activity().routes);
    }
}

std::vector<std::string> other_type_mixes() {
    std::vector<std::string> names{"rocmfp2-strix", "mxfp4", "ud-iq3-xxs"};
    for (const TensorType type : quant::AllTypes::ids) names.push_back(std::string("all-") + gguf::size_of(type).name);
    return names;
}

const auto both_devices = testing::Values("cpu", "cuda");
const auto by_types_and_device = [](const auto& test) {
    std::string name = std::get<0>(test.param) + "_" + device_label(std::get<1>(test.param));
    std::ranges::replace(name, '-', '_');
    return name;
};
INSTANTIATE_TEST_SUITE_P(, ModelOfTypes, testing::Combine(testing::Values(std::string("mix-strix")), both_devices),
                         by_types_and_device);
INSTANTIATE_TEST_SUITE_P(Large, ModelOfTypes, testing::Combine(testing::ValuesIn(other_type_mixes()), both_devices),
                         by_types_and_device);

class WeightTypes : public DeviceTest {};

TEST_P(WeightTypes, CodebooksFollowStreamedExperts) {
    const models::SyntheticOptions model{.layers = 4, .types = "mix-strix"};
    const Tokens prompt = random_tokens(200);
    const models::Capacity sizes{.context = 200, .chunk = 100, .batches = 2};
    const Outcome want = Rig(model, ops::open_device(device()), sizes).prefilled(prompt, 200);
    Rig rig(model, ops::open_device(device(), 2, {0, 2}), sizes,
            second_owner(ops::open_device("cpu", 2, {1, 2}), restless_layout(experts::Holds::Cold)));
    EXPECT_TRUE(rig.identical(rig.prefilled(prompt, 200), want));
    EXPECT_GT(rig.owners().streamed_bytes(), 0U);
}

TEST_P(WeightTypes, CodebooksInSideFilesServeMappedExperts) {
    const TemporaryFolder folder;
    const Tokens tokens = random_tokens(6);
    const std::string types = "all-q2_1_rocmfp2_mix", path = (folder / "model.gguf").string();
    gguf::Container model = models::make_synthetic(model_of_types(types));
    for (const std::string table : {"gumix", "dmix"}) {
        const std::string key = "deepseek4." + table + ".sidecar";
        write_file(path + "." + table + ".bin", model.metadata.find(key)->encoded);
        model.metadata.erase(key);
    }
    gguf::write(model, path);
    EXPECT_EQ(
        logits_of(engine::ModelFile(path), {.device = device(), .expert_device = "cpu", .hot_experts = 5}, tokens),
        logits_of(file_of_types(types), {.device = device()}, tokens));
}

TEST_P(WeightTypes, AFileThatLiesInMemoryHasItsExpertsFetchedFromTheMapping) {
    if (access("/dev/shm", W_OK) != 0) GTEST_SKIP() << "needs /dev/shm";
    const TemporaryFolder folder("/dev/shm");
    const Tokens tokens = random_tokens(24);
    gguf::write(models::make_synthetic(model_of_types("mix-strix")), folder / "model.gguf");
    engine::Options options{.device = device(), .expert_device = "cpu", .hot_experts = 2};
    options.expert_device_memory = 1 << 20;
    options.max_context = int(tokens.size());
    engine::Engine engine(engine::ModelFile((folder / "model.gguf").string()), options);
    EXPECT_THAT(engine.plan().notes, testing::Contains(testing::HasSubstr("lies in memory")));
    engine.load();
    std::vector<float> logits;
    engine.open_session().prefill(tokens, {.on_logits = collect_into(logits)});
    EXPECT_EQ(logits, logits_of(file_of_types("mix-strix"), {.device = device()}, tokens));
    // Measuring that rate has fetched from the mapping.
    EXPECT_EQ(engine.placement_report().borrowing_rate > 0, device() != "cpu");
}

TEST_P(WeightTypes, AnOptionChoosesTheAffineReadingOfType107) {
    const TemporaryFolder folder;
    const Tokens tokens = random_tokens(3);
    const std::string types = "all-q2_0_rocmfp2_affine";
    gguf::write(models::make_synthetic(model_of_types(types)), folder / "affine.gguf");
    const engine::ModelFile file((folder / "affine.gguf").string());
    const engine::Options plain{.device = device()};
    const engine::Options affine{.device = device(), .rocmfp2 = engine::RocmFp2Reading::Affine};

    const std::vector<float> want = logits_of(file_of_types(types), plain, tokens);
    EXPECT_EQ(logits_of(file, affine, tokens), want);
    EXPECT_GT(relative_error(logits_of(file, plain, tokens), want), 0.5);
    const auto advice = testing::Contains(testing::HasSubstr("--rocmfp2 affine"));
    EXPECT_THAT(engine::Engine(file, plain).plan().notes, advice);
    EXPECT_THAT(engine::Engine(file, affine).plan().notes, testing::Not(advice));
    EXPECT_THAT(engine::Engine(file_of_types("rocmfp2-strix"), plain).plan().notes, testing::Not(advice));
}

struct PublishedDrafter {
    size_t dialect;
    TensorType experts, dense, heads, mixing;

    [[nodiscard]] TensorType type_of(const std::string& name) const {
        const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
        if (has("_exps")) return experts;
        if (has("_fn.")) return mixing;
        return has("markov") || has("conf") || has("gate_inp") ? heads : dense;
    }
};

TEST_P(WeightTypes, DraftersOfThePublishedTypesChangeNoText) {
    using enum TensorType;
    const TemporaryFolder folder;
    const auto generate = [&](const std::string& draft) {
        const engine::Options options{.device = device(), .max_context = 40, .draft = draft, .draft_width = 3};
        return load_engine(small_model, options).open_session().generate(random_tokens(5), {{.temperature = 0}, 6});
    };
    const Tokens want = generate("ngram").tokens;
    for (const PublishedDrafter& published : {PublishedDrafter{0, ROCMFP4_FAST, F16, F16, F16},
                                              {0, ROCMFP4_FAST, ROCMFP4_FAST, F16, F16},
                                              {0, ROCMFP4_FAST, ROCMFP4_FAST, ROCMFP4_FAST, ROCMFP4_FAST},
                                              {2, MXFP4, Q8_0, BF16, F32}}) {
        gguf::Container drafter = models::deepseek4::make_synthetic_drafter(
            models::make_synthetic(small_model), models::deepseek4::drafter_dialects()[published.dialect]);
        for (gguf::Tensor& tensor : drafter.tensors) {
            if (tensor.dims.size() == 1) continue;
            const TensorType type = published.type_of(tensor.name);
            tensor = models::synthetic::generated_tensor(tensor.name, type, tensor.dims,
                                                         models::synthetic::random_weights(type, tensor.bytes, 0.05));
        }
        gguf::write(drafter, folder / "drafter.gguf");
        const engine::Generation got = generate((folder / "drafter.gguf").string());
        EXPECT_EQ(got.tokens, want);
        EXPECT_GT(got.draft.offered, 0);
    }
}

ON_EACH_DEVICE(WeightTypes);

}  // namespace
}  // namespace tandem::test
