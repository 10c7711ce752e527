// V4.1 with several owners: layers that only some rows run, and a drafter that uses fewer experts than the model.
#include "engine/owner_shapes.h"
#include "formats/gguf/writer.h"
#include "support/files.h"

namespace tandem::test::owners {
namespace {

class LongV41Owners : public DeviceTest {
protected:
    static constexpr int layers = 6, upper_layers = 3, window = 32, routes = 6;

    LongV41Owners() {
        gguf::write(models::make_synthetic({.preset = "v41-tiny", .layers = layers, .expert_count = 24}), path);
    }

    // The file is on a disk, so Engram's rows come through the disk tier's reader.
    [[nodiscard]] engine::Engine load(engine::Options options) const {
        options.device = device();
        options.threads = 2;
        options.max_context = 256;
        options.chunk = 48;
        engine::Engine engine(engine::ModelFile(path.string()), options);
        engine.load();
        return engine;
    }

    // The prompt's last logits, and then the tokens of an answer.
    [[nodiscard]] std::pair<std::vector<float>, Tokens> answer_of(engine::Engine& engine) const {
        std::vector<float> logits;
        engine::Session session = engine.open_session();
        session.prefill(prompt, {.on_logits = collect_into(logits), .logits_from = int(prompt.size()) - 1});
        return {logits, session.generate(prompt, {{.seed = 2}, 12}).tokens};
    }

    TemporaryFolder folder;
    const std::filesystem::path path = folder / "model.gguf";
    const Tokens prompt = random_tokens(200);
};

TEST_P(LongV41Owners, TwoOwnersAndTheDiskTierGiveOneOwnersBytes) {
    engine::Engine alone = load({});
    const auto want = answer_of(alone);
    engine::Options split{.draft = "synthetic", .draft_width = 6}, on_disk = split;
    split.expert_device = "cpu";
    split.hot_experts = 8;
    on_disk.host_memory = 3 << 20;
    if (device() != "cpu") on_disk.hot_experts = 8;
    for (const engine::Options& options : {split, on_disk}) {
        engine::Engine engine = load(options);
        EXPECT_EQ(answer_of(engine), want) << (options.host_memory ? "on disk" : "two owners");
    }
}

TEST_P(LongV41Owners, TheUpperLayersRunOnlyTheTriangle) {
    engine::Options options;
    options.expert_device = "cpu";
    options.hot_experts = 8;
    engine::Engine engine = load(options);
    engine.open_session().prefill(prompt);
    uint64_t rows = (layers - upper_layers) * prompt.size();
    for (int above = 0; above < upper_layers; ++above) rows += 1 + kv::rollback_slack + above * (window - 1);
    EXPECT_EQ(engine.placement_report().prefill.routes, rows * routes);
}

ON_EACH_DEVICE(LongV41Owners);

}  // namespace
}  // namespace tandem::test::owners
