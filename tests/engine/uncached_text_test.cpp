// The cache's files are the same bytes whatever text the uncached requests before and beside theirs had.
#include <gmock/gmock.h>

#include <map>

#include "engine/serving.h"
#include "support/files.h"

namespace tandem::test {
namespace {

class UncachedText : public DeviceTest {
protected:
    using FolderContents = std::map<std::string, std::string>;

    static FolderContents files_beside_secret(engine::Engine& engine, uint64_t seed) {
        const auto secret = [&](int length, int max_tokens) {
            engine::Job job = job_for(random_tokens(length, ++seed), max_tokens);
            job.uses_cache = false;
            return job;
        };
        const TemporaryFolder folder;
        {
            Served served(engine, {.cache = {.folder = folder / "cache"}});
            // These fill the rings of both sequences and every page, and the second is swapped out and back.
            served.submit(secret(110, 40));
            served.submit(secret(112, 40));
            served.finish();
            EXPECT_EQ(served->statistics().paused, 1U);
            // They end inside a compressor's group, inside a window and past a page. The last resumes a snapshot.
            for (const auto& [length, text] : {std::pair(3, 1), {41, 2}, {126, 3}, {131, 3}}) {
                served.ask(job_for(random_tokens(length, text), 4));
                served.ask(secret(9, 3));
            }
        }
        FolderContents files;
        for (const auto& file : std::filesystem::directory_iterator(folder / "cache" / "tandem-kv-1"))
            files[file.path().filename()] = read_file(file.path());
        return files;
    }

    static void expect_no_trace(const models::SyntheticOptions& model, engine::Options options) {
        options.device = device();
        options.sequences = 2;
        options.max_context = 200;
        options.pool_tokens = 384;
        engine::Engine engine = load_engine(model, options);
        const FolderContents first = files_beside_secret(engine, 100), second = files_beside_secret(engine, 200);
        ASSERT_GE(first.size(), 9U);
        ASSERT_EQ(first.size(), second.size());
        for (const auto& [name, bytes] : first) EXPECT_TRUE(second.contains(name) && second.at(name) == bytes) << name;
    }
};

TEST_P(UncachedText, LeavesNoTraceInRingsOrPages) { expect_no_trace(small_model, {}); }

TEST_P(UncachedText, LeavesNoTraceInRejectedDraftsOrTheDraftersRings) {
    expect_no_trace(small_model, {.draft = "synthetic", .draft_width = 4});
}

TEST_P(UncachedText, LeavesNoTraceInAPagedKvCache) { expect_no_trace(small_granite, {}); }

ON_EACH_DEVICE(UncachedText);

}  // namespace
}  // namespace tandem::test
