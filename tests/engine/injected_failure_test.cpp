// Each call to a device fails in turn. The result is a clear error or a right answer, and nothing is left behind.
#include <gmock/gmock.h>

#include <map>
#include <set>

#include "base/error.h"
#include "engine/internals.h"
#include "engine/serving.h"
#include "engine/wrapped_device.h"
#include "ops/backends/devices/devices.h"

namespace tandem::test {
namespace {

// Each time it is armed, fails the first call that has not failed before.
// Owners and copiers have threads of their own, so calls come in a different order in each run. A call is therefore
// known by its owner, its name and its count under that name, and not by its place among all calls.
class Fuse {
public:
    void arm() {
        const std::lock_guard lock(mutex_);
        counts_.clear();
        blown_at_.clear();
        is_armed_ = true;
    }
    // Gives the name of the call that failed, or "" if every call of this run had failed before.
    std::string disarm() {
        const std::lock_guard lock(mutex_);
        is_armed_ = false;
        return blown_at_;
    }
    void count(int owner, std::string_view call) {
        const std::lock_guard lock(mutex_);
        if (!is_armed_) return;
        const Kind kind(owner, call);
        const int count = ++counts_[kind];
        if (count <= failures_[kind]) return;
        failures_[kind] = count;
        is_armed_ = false;
        blown_at_ = call;
        fail("injected into {} number {} of owner {}", call, count, owner);
    }

private:
    using Kind = std::pair<int, std::string>;

    std::mutex mutex_;
    bool is_armed_ = false;
    std::map<Kind, int> counts_, failures_;
    std::string blown_at_;
};

class FusedCpu final : public WrappedDevice {
public:
    FusedCpu(std::shared_ptr<Fuse> fuse, int owner)
        : WrappedDevice(ops::open_device("cpu", 1)), fuse_(std::move(fuse)), owner_(owner) {}

private:
    void before(std::string_view call) override { fuse_->count(owner_, call); }

    std::shared_ptr<Fuse> fuse_;
    int owner_;
};

struct Setting {
    const char* name;
    models::SyntheticOptions model;
    int prompt_length;
    const char* draft;
    bool two_owners;
};

void expect_clear(const std::string& error) {
    EXPECT_THAT(error, testing::HasSubstr("injected into"));
    EXPECT_THAT(error, testing::Not(testing::HasSubstr("\n")));
}

class InjectedFailure : public testing::TestWithParam<Setting> {
protected:
    void plan_engine() {
        engine::Options options{.device = "cpu", .threads = 1, .max_context = 256, .sequences = 2, .pool_tokens = 512};
        options.draft = GetParam().draft;
        if (options.draft != "none") options.draft_width = 2;
        if (GetParam().two_owners) options.hot_experts = 3;
        runtime = std::make_shared<engine::Runtime>(file_, options);
        runtime->main = ops::DeviceHandle(std::make_shared<FusedCpu>(fuse, 0));
        if (!runtime->others) return;
        experts::Assignment& assignment = runtime->others->assignment;
        assignment.shares[0].backend = std::make_shared<FusedCpu>(fuse, 1);
        runtime->others->devices = {ops::DeviceHandle(assignment.shares[0].backend)};
        // Main would otherwise choose by measured rates whether to fetch, and the calls would differ from run to run.
        assignment.fetch_quota.emplace().by_lacking[2] = 1;
    }
    void load_engine() {
        plan_engine();
        engine::Engine(runtime).load();
    }

    // The first job leaves a snapshot, and the other two restore it and share steps.
    // Every job that was accepted must end.
    std::vector<Recorder> serve() {
        engine::Engine engine(runtime);
        std::vector<std::shared_ptr<Recorder>> recorders;
        {
            Served served(engine, {.cache = {.memory = 1 << 28}});
            try {
                recorders.push_back(served.submit(job_for(prompt_, 2)));
                served.finish();
                overwrite_free_pages();
                for (const engine::Token last : {1, 2})
                    recorders.push_back(served.submit(job_for(joined(prompt_, Tokens{last}), 2)));
                served.finish();
            } catch (const RunError& error) {
                expect_clear(error.what());
            }
        }
        std::vector<Recorder> replies;
        for (const auto& recorder : recorders) replies.push_back(*recorder);
        return replies;
    }

    void expect_right_or_failed(const std::vector<Recorder>& got, const std::vector<Recorder>& want) const {
        for (size_t job = 0; job < got.size(); ++job) {
            ASSERT_TRUE(got[job].outcome) << "job " << job << " never ended";
            if (got[job].outcome->error.empty()) {
                EXPECT_TRUE(same_output(got[job], want[job]));
            } else {
                expect_clear(got[job].outcome->error);
                EXPECT_EQ(got[job].tokens, first_of(want[job].tokens, got[job].tokens.size()));
            }
        }
        const std::array every_slot{runtime->model->new_sequence(), runtime->model->new_sequence()};
        EXPECT_EQ(runtime->model->pool().free_pages(), 512 / ops::page_tokens);
    }

    // The logits after a few tokens of prefill and one of decode.
    [[nodiscard]] std::vector<float> logits_of(engine::Session& session) const {
        std::vector<float> logits;
        session.prefill(std::span(prompt_).first(3));
        session.decode(std::span(prompt_).subspan(3, 1), {}, collect_into(logits));
        return logits;
    }
    [[nodiscard]] std::vector<float> logits_of_a_new_session() const {
        engine::Session session = engine::Engine(runtime).open_session();
        return logits_of(session);
    }

    std::shared_ptr<Fuse> fuse = std::make_shared<Fuse>();
    std::shared_ptr<engine::Runtime> runtime;

private:
    // A free page that still holds a snapshot's bytes would be restored without a copy.
    void overwrite_free_pages() const {
        const std::array sequences{runtime->model->new_sequence(), runtime->model->new_sequence()};
        std::vector<ops::Row> rows;
        for (const auto& sequence : sequences) sequence->extend(Tokens(256), rows);
    }

    engine::ModelFile file_{models::make_synthetic(GetParam().model)};
    Tokens prompt_ = random_tokens(GetParam().prompt_length);
};
// Two owners refuse every step after one that failed.
using InjectedFailureAlone = InjectedFailure;

TEST_P(InjectedFailure, ALoadFailsClearlyAndCanBeTriedAgain) {
    load_engine();
    const std::vector<float> want = logits_of_a_new_session();
    std::set<std::string> failed;
    for (int call = 0; !HasFailure(); ++call) {
        SCOPED_TRACE(call);
        plan_engine();
        engine::Engine engine(runtime);
        fuse->arm();
        std::string error;
        try {
            engine.load();
        } catch (const RunError& thrown) {
            expect_clear(error = thrown.what());
        }
        const std::string name = fuse->disarm();
        if (name.empty()) break;
        failed.insert(name);
        // Only a pin can be done without.
        EXPECT_TRUE(!error.empty() || name == "pin") << name;
        if (!error.empty()) engine.load();
        EXPECT_EQ(logits_of_a_new_session(), want) << name;
    }
    EXPECT_THAT(failed, testing::IsSupersetOf({"prepare", "allocate", "load", "capture", "wait"}));
    EXPECT_EQ(failed.contains("pin"), GetParam().two_owners);
}

TEST_P(InjectedFailure, EveryRequestEndsRightOrWithTheError) {
    load_engine();
    const std::vector<float> want_later = logits_of_a_new_session();
    const std::vector<Recorder> want = serve();
    ASSERT_EQ(want.size(), 3U);
    ASSERT_EQ(want.back().outcome.value().cached, GetParam().prompt_length);
    std::set<std::string> failed;
    for (int call = 0; !HasFailure(); ++call) {
        SCOPED_TRACE(call);
        fuse->arm();
        const std::vector<Recorder> got = serve();
        const std::string name = fuse->disarm();
        expect_right_or_failed(got, want);
        if (name.empty()) break;
        failed.insert(name);
        const experts::Owners* owners = runtime->model->owners();
        const bool lost_an_owner = owners != nullptr && owners->reports().front().lost;

        // The engine is as good as new, unless main failed in a step with two owners: that needs a new load, and says
        // so.
        try {
            EXPECT_EQ(logits_of_a_new_session(), want_later) << name;
            if (lost_an_owner) load_engine();
        } catch (const RunError& error) {
            EXPECT_TRUE(GetParam().two_owners);
            EXPECT_THAT(error.what(), testing::EndsWith("load the model again"));
            load_engine();
        }
    }
    EXPECT_THAT(failed, testing::IsSupersetOf({"upload", "download", "wait", "replay", "run_experts", "sample"}));
}

TEST_P(InjectedFailureAlone, ASessionNeverContinuesFromAFailedStep) {
    load_engine();
    engine::Session session = engine::Engine(runtime).open_session();
    const std::vector<float> want = logits_of(session);
    for (int call = 0; !HasFailure(); ++call) {
        session.truncate(0);
        fuse->arm();
        try {
            EXPECT_EQ(logits_of(session), want);
        } catch (const RunError& error) {
            expect_clear(error.what());
        }
        if (fuse->disarm().empty()) break;
        EXPECT_EQ(logits_of(session), want) << "after call " << call;
    }
}

// Granite's prompt fills a page, and V4 has ring buffers and a drafter.
const models::SyntheticOptions one_granite_layer{.preset = "granite-tiny", .layers = 1, .expert_count = 8};
const models::SyntheticOptions few_v4_experts{.layers = 4, .expert_count = 6};
const models::SyntheticOptions one_v4_layer{.layers = 1, .expert_count = 6};

const Setting granite_alone{"Granite", one_granite_layer, 130, "none", false};
const Setting v4_alone{"V4WithADrafter", few_v4_experts, 4, "synthetic", false};
const auto by_setting = [](const auto& test) { return test.param.name; };

INSTANTIATE_TEST_SUITE_P(, InjectedFailure,
                         testing::Values(granite_alone, v4_alone,
                                         Setting{"GraniteOnTwo", one_granite_layer, 10, "none", true},
                                         Setting{"V4OnTwo", one_v4_layer, 10, "none", true}),
                         by_setting);
INSTANTIATE_TEST_SUITE_P(, InjectedFailureAlone, testing::Values(granite_alone, v4_alone), by_setting);

}  // namespace
}  // namespace tandem::test
