// A file that changes under a loaded model gives an error that names it, and never a token or a cache entry.
#include <gmock/gmock.h>

#include "base/error.h"
#include "engine/serving.h"
#include "formats/gguf/writer.h"
#include "models/registry.h"
#include "support/files.h"

namespace tandem::test {
namespace {

namespace fs = std::filesystem;
using Change = std::function<void(const fs::path&)>;

// These bytes are NaN in every float type. The header stays, as when a file is replaced by another of the same shapes.
void overwrite_weights(const fs::path& file) {
    const size_t size = fs::file_size(file);
    overwrite_keeping_time(file, size / 50, std::string(size - size / 50, '\xff'));
}
void cut_short(const fs::path& file) { fs::resize_file(file, 1000); }

// Runs `action` as it gets a token, or with 0 just before prefill. The scheduler is then in the middle of its turn.
struct Interfering : Recorder {
    Interfering(size_t tokens_before, std::function<void()> to_do) : after(tokens_before), action(std::move(to_do)) {}

    void on_start(int /*cached*/) override {
        if (after == 0) action();
    }
    bool on_token(const engine::ScoredToken& scored) override {
        if (tokens.size() + 1 == after) action();
        return Recorder::on_token(scored);
    }

    size_t after;
    std::function<void()> action;
};

class ChangedFile : public DeviceTest {
protected:
    void write_files() const {
        const gguf::Container target = models::make_synthetic(small_model);
        gguf::write(target, model);
        gguf::write(models::family_of(target).make_synthetic_drafter(target), drafter);
    }
    static engine::Engine load(const engine::ModelFile& file, engine::Options options) {
        options.device = device();
        options.max_context = 100;
        engine::Engine engine(file, options);
        engine.load();
        return engine;
    }
    [[nodiscard]] engine::Engine load(const engine::Options& options = {}) const {
        return load(engine::ModelFile(model.string()), options);
    }
    static auto names(const fs::path& file) { return testing::HasSubstr(file.string() + " was changed"); }

    void expect_noticed(const engine::Options& options, const fs::path& file, const Change& change, size_t after) {
        fs::remove_all(folder / "cache");
        write_files();
        engine::Engine engine = load(options);
        const Recorder right = Served(engine).ask_uncached(job);
        const auto got = std::make_shared<Interfering>(after, [&] { change(file); });
        {
            Served served(engine, on_disk);
            served->submit(job, got);
            EXPECT_THAT([&] { served.finish(); }, testing::ThrowsMessage<RunError>(names(file)));
            EXPECT_THROW(served.submit(job), engine::QueueFull);
        }
        EXPECT_THAT(got->outcome.value().error, names(file));
        EXPECT_EQ(got->tokens, first_of(right.tokens, got->tokens.size()));
        EXPECT_THROW(engine.open_session().generate(job.prompt, {}), RunError);

        write_files();
        engine::Engine mended = load(options);
        const Recorder again = Served(mended, on_disk).ask(job);
        EXPECT_EQ(again.outcome->cached > 0, after > 0);
        EXPECT_TRUE(same_output(again, right));
    }

    TemporaryFolder folder;
    const fs::path model = folder / "model.gguf", drafter = folder / "drafter.gguf";
    const engine::ServingOptions on_disk{.cache = {.folder = folder / "cache"}};
    const engine::Job job = job_for(random_tokens(12), 12);
};

// A GPU with room for them keeps no weights mapped.
class ChangedMappedFile : public ChangedFile {};

TEST_P(ChangedMappedFile, FailsPrefill) { expect_noticed({}, model, overwrite_weights, 0); }
TEST_P(ChangedMappedFile, FailsDecode) { expect_noticed({}, model, cut_short, 2); }

TEST_P(ChangedMappedFile, FailsASecondOwner) {
    expect_noticed({.hot_experts = 3}, model, cut_short, 0);
    expect_noticed({.hot_experts = 3}, model, overwrite_weights, 2);
}

TEST_P(ChangedMappedFile, FailsADrafter) {
    for (const Change& change : {Change(overwrite_weights), Change(cut_short)})
        expect_noticed({.draft = drafter.string(), .draft_width = 3}, drafter, change, 2);
}

TEST_P(ChangedFile, FailsTheLoad) {
    write_files();
    const engine::ModelFile opened(model.string());
    overwrite_keeping_time(model, fs::file_size(model) / 2, "new weights");
    EXPECT_THAT([&] { load(opened, {}); }, testing::ThrowsMessage<RunError>(names(model)));
}

TEST_P(ChangedFile, DoesNotMatterOnceItIsCopied) {
    write_files();
    gguf::Container file = gguf::open(model);
    if (device() == "cpu")
        for (gguf::Tensor& tensor : file.tensors) tensor.mapped = nullptr;
    engine::Engine engine = load(engine::ModelFile(file), {});
    Served served(engine, on_disk);
    const Recorder right = served.ask_uncached(job);
    cut_short(model);
    EXPECT_TRUE(same_output(served.ask(job), right));
}

TEST_P(ChangedFile, IsNotOneThatWasReplacedByRenaming) {
    write_files();
    engine::Engine engine = load({.hot_experts = 3});
    const Recorder right = Served(engine).ask_uncached(job);
    fs::permissions(model, fs::perms::owner_read);
    fs::create_hard_link(model, folder / "link.gguf");
    fs::rename(drafter, model);
    fs::remove(folder / "link.gguf");
    EXPECT_TRUE(same_output(Served(engine, on_disk).ask(job), right));
}

ON_EACH_DEVICE(ChangedFile);
INSTANTIATE_TEST_SUITE_P(, ChangedMappedFile, testing::Values("cpu"),
                         [](const auto& test) { return device_label(test.param); });

}  // namespace
}  // namespace tandem::test
