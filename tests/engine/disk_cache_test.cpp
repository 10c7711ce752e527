// The cache on disk, when files are damaged, foreign, half written or cannot be written.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>

#include "engine/serving.h"
#include "formats/gguf/writer.h"
#include "kv/folder.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::test {
namespace {

namespace fs = std::filesystem;

class DiskCache : public testing::Test {
protected:
    static engine::Engine load(engine::Options options = {}, const models::SyntheticOptions& model = small_model) {
        options.device = "cpu";
        options.max_context = 300;
        return load_engine(model, options);
    }
    [[nodiscard]] std::vector<fs::path> files(std::string_view extension = "") const {
        std::vector<fs::path> found;
        for (const fs::directory_entry& file : fs::recursive_directory_iterator(folder / "cache"))
            if (file.is_regular_file() && file.path().string().ends_with(extension)) found.push_back(file.path());
        return found;
    }
    // Starts, asks once and stops. Gives the log.
    std::string expect_cached(engine::Engine& on, int tokens) {
        Served served(on, options);
        const Recorder got = served.ask(job);
        EXPECT_EQ(got.outcome->cached, tokens);
        EXPECT_TRUE(same_output(got, served.ask_uncached(job)));
        return served.take_log();
    }

    TemporaryFolder folder;
    engine::ServingOptions options{.cache = {.folder = folder / "cache"}};
    engine::Engine engine = load();
    const engine::Job job = job_for(random_tokens(140), 1);
};

TEST_F(DiskCache, IsPrivateAndHasOneUser) {
    Served(engine, options).ask(job);
    ASSERT_EQ(files().size(), 2U);
    for (const fs::path& file : files()) {
        EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
        EXPECT_EQ(fs::status(file.parent_path()).permissions(), fs::perms::owner_all);
    }
    const Served first(engine, options);
    EXPECT_THAT(refusal([&] { check(options); }), testing::HasSubstr("another server is using it"));
    write_file(folder / "file", "");
    options.cache.folder = folder / "file";
    EXPECT_THAT(refusal([&] { check(options); }), testing::HasSubstr("cannot keep the cache in"));
}

TEST_F(DiskCache, DamageAnywhereIsALoggedMissAndIsMended) {
    Served(engine, options).ask(job);
    for (const fs::path& file : files()) {
        const size_t size = fs::file_size(file);
        for (const size_t place : {size_t{9}, size_t{200}, size / 2, size}) {
            std::string bytes = read_file(file);
            place < size ? void(bytes[place] ^= 4) : bytes.pop_back();
            write_file(file, bytes);
            EXPECT_THAT(expect_cached(engine, 0), testing::HasSubstr("is damaged")) << file << " at " << place;
        }
    }
    fs::remove(files(".page").at(0));
    EXPECT_THAT(expect_cached(engine, 0), testing::HasSubstr("has lost a page"));
    expect_cached(engine, 139);
}

TEST_F(DiskCache, AnEntryUnderAnothersNameIsAMiss) {
    Served(engine, options).ask(job);
    const fs::path wanted = files(".entry").at(0);
    fs::remove(wanted);
    Served(engine, options).ask(job_for(random_tokens(20, 2), 1));
    fs::rename(files(".entry").at(0), wanted);
    EXPECT_THAT(expect_cached(engine, 0), testing::HasSubstr("holds another entry"));
}

TEST_F(DiskCache, WhatAKilledWriterLeftIsDeleted) {
    Served(engine, options).ask(job);
    const fs::path entry = files(".entry").at(0);
    write_file(entry.string() + ".partial", read_file(entry).substr(0, 1000));
    fs::remove(entry);
    write_file(folder / "cache" / "notes.partial", "not ours");
    EXPECT_EQ(Served(engine, options)->statistics().cache.disk_entries, 0U);
    EXPECT_EQ(files(), std::vector{folder / "cache" / "notes.partial"});
}

TEST_F(DiskCache, AFailedWriteLeavesACacheThatOpens) {
    Served(engine, options).ask(job);
    const size_t before = files().size();
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit full{fs::file_size(files(".page").at(0)) + 100, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &full);
    Recorder got;
    {
        Served served(engine, options);
        got = served.ask(job_for(random_tokens(140, 2), 3));
        served.wait_for_log("cannot write");
    }
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    EXPECT_EQ(got.tokens.size(), 3U);
    EXPECT_EQ(files().size(), before);
    expect_cached(engine, 139);
}

TEST_F(DiskCache, AFileThatCannotBeOpenedJustNowIsKept) {
#ifdef __SANITIZE_ADDRESS__
    GTEST_SKIP() << "UBSan's own checks need a free file descriptor";
#endif
    Served(engine, options).ask(job);
    options.cache.memory = 0;
    {
        Served served(engine, options);
        rlimit usual{};
        getrlimit(RLIMIT_NOFILE, &usual);
        const rlimit none{0, usual.rlim_max};
        setrlimit(RLIMIT_NOFILE, &none);
        const Recorder got = served.ask(job_for(first_of(job.prompt, 138), 1));
        setrlimit(RLIMIT_NOFILE, &usual);
        EXPECT_EQ(got.outcome->cached, 0);
    }
    expect_cached(engine, 139);
}

TEST_F(DiskCache, ARemovedFolderIsMadeAgainWithItsLock) {
    Served(engine, options).ask(job_for({1, 2, 3}, 1));
    {
        Served served(engine, options);
        fs::remove_all(folder / "cache");
        served.ask(job);
        served.wait_for_log("has been made again");
        served->advance();
        EXPECT_EQ(served->statistics().cache.disk_entries, 1U);
        EXPECT_THAT(refusal([&] { check(options); }), testing::HasSubstr("another server is using it"));
    }
    ASSERT_EQ(files().size(), 2U);
    EXPECT_EQ(fs::status(files()[0].parent_path()).permissions(), fs::perms::owner_all);
    expect_cached(engine, 139);
}

TEST_F(DiskCache, ARemovedEntryIsWrittenAgainFromMemory) {
    Served(engine, options).ask(job);
    {
        Served served(engine, options);
        served.ask(job);
        for (const fs::path& file : files()) fs::remove(file);
        served.ask(job);
    }
    expect_cached(engine, 139);
}

TEST_F(DiskCache, AFolderThatAnotherServerTookIsLeftAlone) {
    Served(engine, options).ask(job);
    std::optional<Served> served(std::in_place, engine, options);
    fs::rename(folder / "cache", folder / "moved");
    fs::copy(folder / "moved", folder / "cache", fs::copy_options::recursive);
    const kv::Folder of_another(folder / "cache");
    served->ask(job_for({1, 2, 3}, 1));
    served->wait_for_log("another server is using it");
    served.reset();
    EXPECT_EQ(files(".entry").size(), 1U);
    EXPECT_EQ(files(".page").size(), 1U);
}

TEST_F(DiskCache, KeepsToItsBudget) {
    Served(engine, options).ask(job);
    const auto bytes = [&] {
        uint64_t sum = 0;
        for (const fs::path& file : files()) sum += fs::file_size(file);
        return sum;
    };
    options.cache.disk = 3 * bytes();
    options.cache.memory = 0;
    {
        Served served(engine, options);
        for (int side = 0; side < 6; ++side) served.ask(job_for(random_tokens(12, 2 + side), 1));
    }
    EXPECT_LE(bytes(), options.cache.disk);
    EXPECT_EQ(files(".entry").size(), 3U);
    expect_cached(engine, 139);
    options.cache.disk = 1000;
    expect_cached(engine, 0);
    EXPECT_EQ(bytes(), 0U);
}

TEST_F(DiskCache, AnotherModeOrModelNeverServesAndStays) {
    engine::Engine sparse = load({.prefill = engine::PrefillMode::Sparse});
    Served(sparse, options).ask(job);
    EXPECT_THAT(expect_cached(engine, 0), testing::HasSubstr("token 139 is from another kind of device, prefill mode"));
    engine::Engine other = load({}, {.seed = 2, .layers = 4});
    EXPECT_THAT(expect_cached(other, 0), testing::HasSubstr("from another model"));
    EXPECT_EQ(Served(sparse, options).ask(job).outcome->cached, 139);
}

TEST_F(DiskCache, IsTiedToEveryByteOfTheWeightsAndNotToTheirPath) {
    const auto load_file = [&](const char* name) {
        engine::Engine loaded(engine::ModelFile((folder / name).string()), {.device = "cpu", .max_context = 300});
        loaded.load();
        return loaded;
    };
    gguf::write(models::make_synthetic(small_model), folder / "first.gguf");
    std::string bytes = read_file(folder / "first.gguf");
    write_file(folder / "copy.gguf", bytes);
    bytes[bytes.size() / 2] ^= 1;
    write_file(folder / "changed.gguf", bytes);

    engine::Engine first = load_file("first.gguf"), copy = load_file("copy.gguf"), changed = load_file("changed.gguf");
    Served(first, options).ask(job);
    expect_cached(copy, 139);
    EXPECT_THAT(expect_cached(changed, 0), testing::HasSubstr("from another model"));
}

TEST_F(DiskCache, AnEntryOfOtherArithmeticIsRebuiltFromItsTokens) {
    Served(engine, options).ask(job);
    const fs::path stale = files(".entry").at(0);
    engine::Engine drafting = load({.draft = "synthetic"});
    {
        Served served(drafting, options);
        EXPECT_THAT(served.take_log(), testing::HasSubstr("will be rebuilt"));
        served->advance();
        EXPECT_EQ(served.ask(job_for({1, 2, 3}, 1)).outcome->cached, 0);
        EXPECT_EQ(served->statistics().prefilled_tokens, 3U);
    }
    EXPECT_FALSE(fs::exists(stale));
    expect_cached(drafting, 139);
}

}  // namespace
}  // namespace tandem::test
