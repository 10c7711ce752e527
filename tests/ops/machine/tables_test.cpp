// Profiles and tuning tables, as files.
#include <gmock/gmock.h>

#include "device/profiles/data_file.h"
#include "device/profiles/profile.h"
#include "ops/backends/devices/machine.h"
#include "ops/tuning/tuner.h"
#include "support/files.h"
#include "support/refusal.h"
#include "tandem/engine/engine.h"

namespace tandem::test {
namespace {

using device::DeviceInfo;
using ops::TileChoices;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.find(from), from.size(), to);
}

TEST(Profiles, EveryShippedOnePlansTheTwoBitFile) {
    const engine::ModelFile full("synthetic:full");
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(device::shipped_folder())) {
        if (entry.path() == device::shipped_tuning_path()) continue;
        SCOPED_TRACE(entry.path());
        engine::Options options{.threads = 1, .tuning = "none", .plans_only = true};
        engine::apply_profile(entry.path().stem(), options);
        const engine::Plan plan = engine::Engine(full, options).plan();
        EXPECT_EQ(plan.tunings.at(0).source, device::shipped_tuning_path());
        EXPECT_GE(plan.context, 32768);
        ++count;
    }
    EXPECT_GE(count, 5);
}

class ProfileFile : public testing::Test {
protected:
    engine::Options applied(const std::string& text) {
        write_file(folder / "mine.json", text);
        engine::Options options;
        engine::apply_profile(folder / "mine.json", options);
        return options;
    }
    std::string refusal_of(const std::string& text) {
        return refusal([&] { applied(text); });
    }

    TemporaryFolder folder;
};

TEST_F(ProfileFile, SetsOnlyWhatItNames) {
    const engine::Options options = applied(
        "\xef\xbb\xbf{\"version\": 1,\r\n \"device_memory_gib\": 1.5, \"draft_width\": 3, \"prefill\": "
        "\"sparse\"}\r\n");
    EXPECT_EQ(options.device_memory, uint64_t{3} << 29);
    EXPECT_EQ(options.draft_width, 3);
    EXPECT_EQ(options.prefill, engine::PrefillMode::Sparse);
    EXPECT_EQ(options.device, "auto");
    EXPECT_FALSE(options.chunk);
}

TEST_F(ProfileFile, ItsTablesMustHaveTheirChecksums) {
    for (const std::string key : {"hotness", "decode_hotness", "tuning"}) {
        const std::string text = fmt::format(R"({{"version": 1, "{}": {{"file": "{}", "sha256": "{}"}}}})", key, key,
                                             "BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD");
        EXPECT_THAT(refusal_of(text), HasSubstr("cannot read"));
        write_file(folder / key, "abc");
        const engine::Options options = applied(text);
        EXPECT_THAT((std::array{options.hotness, options.decode_hotness, options.profile->tuning}),
                    testing::Contains((folder / key).string()).Times(1));
        write_file(folder / key, "abd");
        EXPECT_THAT(refusal_of(text), HasSubstr("not that of " + key + ".sha256"));
    }
}

TEST_F(ProfileFile, RefusalsNameTheCause) {
    const std::string gpu = R"({"version": 1, "host": {"name": "c", "memory_gib": 64, "read_gb_s": 50}, "gpus": [)"
                            R"({"name": "g", "architecture": "gfx1151", "memory_gib": 8, "read_gb_s": 200}]})";
    EXPECT_EQ(refusal_of(gpu), "");
    for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
             {"", "mine.json: "},
             {"[]", "a JSON object"},
             {"{}", "version"},
             {R"({"version": 2})", "its version is 2"},
             {R"({"version": 1, "chunks": 5})", "no setting 'chunks'"},
             {R"({"version": 1, "chunk": "many"})", "chunk must be"},
             {R"({"version": 1, "prefill": "fast"})", "no prefill mode"},
             {replaced(gpu, "gfx1151", "navi"), "gpus[0].architecture must be"},
             {replaced(gpu, "8,", "-8,"), "gpus[0].memory_gib must be"},
             {replaced(gpu, "8,", R"(8, "pool": "big",)"), "gpus[0].pool must be"},
             {replaced(gpu, "\"host\"", "\"description\""), "host"},
         })
        EXPECT_THAT(refusal_of(text), HasSubstr(cause)) << text;
    EXPECT_THAT(refusal([] { device::read_profile("stryx"); }), HasSubstr("r9700-strix, "));
    EXPECT_THAT(refusal([] { device::read_profile("/dev/zero"); }), HasSubstr("larger than"));
}

TEST(Profiles, DevicesAreThereIfArchitectureAndMemoryAgree) {
    const device::Profile h200 = device::read_profile("h200"), pair = device::read_profile("r9700-strix");
    EXPECT_TRUE(has_devices_of(ops::Machine(h200.devices).list().devices, h200.devices));
    EXPECT_FALSE(has_devices_of(ops::Machine(device::read_profile("h100").devices).list().devices, h200.devices));
    EXPECT_FALSE(has_devices_of(ops::Machine(device::read_profile("strix").devices).list().devices, pair.devices));
}

class TuningFile : public testing::Test {
protected:
    TuningFile() {
        put_entry(table, device, {.dense_warps = 2});
        put_entry(table, device, tuned);
        write_file(own, format_tuning_table(table));
        write_file(base,
                   ops::format_tuning_table({{"gfx1201", "", "", {.mix_rows = 64}}, {"gfx1151", "", "", shipped}}));
    }

    [[nodiscard]] ops::Tuning found() const { return ops::find_tuning(device, own, base); }

    const TileChoices tuned{.expert_warps = 2, .index_rows = 8}, shipped{.mix_rows = 8};
    DeviceInfo device{.id = "hip:0", .name = "an APU", .architecture = "gfx1151", .runtime = "HIP 7.1.0"};
    ops::TuningTable table;
    TemporaryFolder folder;
    std::string own = folder / "own.json", base = folder / "base.json";
};

TEST_F(TuningFile, ATunedDeviceComesBeforeItsArchitecture) {
    EXPECT_EQ(table.size(), 1U);
    EXPECT_EQ(found().tiles, tuned);
    EXPECT_EQ(found().source, own);
    EXPECT_EQ(ops::find_tuning(device, "none", base).tiles, shipped);
    device.name = "another APU";
    EXPECT_EQ(found().tiles, shipped);
    EXPECT_THAT(found().notes, IsEmpty());
    device.architecture = "gfx1150";
    EXPECT_EQ(found().tiles, TileChoices());
}

TEST_F(TuningFile, OneOfAnotherRuntimeIsIgnoredWithANote) {
    device.runtime = "HIP 7.2.0";
    EXPECT_EQ(found().tiles, shipped);
    EXPECT_THAT(found().notes, ElementsAre(HasSubstr("it is for HIP 7.1.0, not HIP 7.2.0")));
}

TEST_F(TuningFile, ADamagedOneIsIgnoredWithANote) {
    const std::string good = read_file(own);
    for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
             {replaced(good, "\"expert_warps\": 2", "\"expert_warps\": 4"), "checksum"},
             {replaced(good, "\"expert_warps\": 2", "\"expert_warps\": 0"), "must be one of 2, 4, 8"},
             {replaced(good, "\"version\": 1", "\"version\": 9"), "version is 9"},
             {good.substr(0, 100), "own.json"},
         }) {
        write_file(own, text);
        EXPECT_EQ(found().tiles, shipped);
        EXPECT_THAT(found().notes, ElementsAre(HasSubstr(cause)));
    }
    write_file(own, replaced(good, "\n    {", "\r\n\t{"));
    EXPECT_EQ(found().tiles, tuned);
    own += ".gone";
    EXPECT_THAT(refusal([&] { return found(); }), HasSubstr("no tuning table"));
}

// A child process changes the environment, so that no other test sees it.
TEST(TuningPath, ALeadingTildeIsTheHomeFolder) {
    const auto print_path = [] {
        setenv("HOME", "/home/user", 1);
        setenv("XDG_CONFIG_HOME", "~/settings", 1);
        fputs(ops::local_tuning_path().value_or("none").c_str(), stderr);
        _exit(0);
    };
    EXPECT_EXIT(print_path(), testing::ExitedWithCode(0), "^/home/user/settings/tandem/tuning.json$");
}

TEST(Tuner, KeepsAValueUnlessAnotherIsClearlyFaster) {
    const ops::Knob knob{"warps", &TileChoices::dense_warps, {2, 4, 8}};
    EXPECT_EQ(choose_value(knob, std::array{0.99, 1.0, 2.0}, 4), 4);
    EXPECT_EQ(choose_value(knob, std::array{0.9, 1.0, 0.8}, 4), 8);
}

}  // namespace
}  // namespace tandem::test
