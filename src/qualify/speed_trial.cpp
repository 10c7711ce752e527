// Measures decode speed, checks every reply, and checks that memory does not grow.
#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "qualify/memory_trace.h"
#include "qualify/plots.h"
#include "qualify/results.h"
#include "qualify/trial.h"
#include "qualify/workloads.h"

namespace tandem::qualify {
namespace {

constexpr int memory_cycles = 3, tokens_in_cycles = 16;

class SpeedTrial : public Trial {
public:
    SpeedTrial(const engine::ModelFile& file, const Settings& settings)
        : settings_(settings),
          maker_(file),
          workloads_(!settings.workloads.empty() ? settings.workloads
                     : settings.sweep            ? std::vector<std::string>{"counting"}
                                                 : std::vector<std::string>{"counting", "code", "prose"}),
          contexts_(!settings.contexts.empty() ? settings.contexts
                    : settings.sweep           ? std::vector{2048, 4096, 8192, 16384, 2048}
                                               : std::vector{2048}),
          warmups_(settings.warmups.value_or(2)),
          runs_(settings.runs.value_or(settings.sweep ? 3 : 7)),
          max_tokens_(settings.max_tokens.value_or(128)),
          model_context_(file.max_context()) {
        if (warmups_ < 0) refuse("--warmups must be at least 0, not {}", warmups_);
        if (max_tokens_ < 2) refuse("--max-tokens must be at least 2, since the first token is the prefill's");
        if (settings.sweep && workloads_.size() > 1) refuse("--sweep takes one workload");
        check_expected_hashes();
        for (const std::string& name : workloads_)
            (void)maker_.make(name, std::min(std::ranges::min(contexts_), model_context_), max_tokens_);
        if (settings.against) earlier_ = read_summary(*settings.against);
    }

    [[nodiscard]] Json options() const override {
        return {{"workloads", workloads_}, {"contexts", contexts_},     {"warmups", warmups_},
                {"runs", runs_},           {"max_tokens", max_tokens_}, {"expected_sha256", expected_}};
    }

    void measure(Findings& findings) override {
        keep_lengths_within(model_context_, findings);
        ServerProcess server(settings_, {}, findings);
        keep_lengths_within(server.status().at("context"), findings);
        routes_ = server.status().at("routes_per_token");
        {
            MemoryTrace trace(server);
            try {
                for (size_t workload = 0; workload < workloads_.size(); ++workload)
                    for (const int context : contexts_) measure_group(server, workload, context);
                run_cycles(server, trace);
            } catch (...) {
                trace_ = trace.samples();
                throw;
            }
            trace_ = trace.samples();
        }
        check_flat(after_cycles_[memory_cycles - 2], after_cycles_.back());
        server.stop();
    }

    void conclude(Findings& findings) override {
        Json summary = summary_of(groups_, warmups_, runs_, routes_);
        if (!summary["groups"].empty()) {
            findings.tables = {result_table(summary), client_table(summary)};
            findings.figures = result_figures(summary);
        }
        if (earlier_) {
            summary["comparison"] = compare_summaries(summary, *earlier_);
            const std::string name = display_name(*settings_.against);
            summary["comparison"].empty() ? findings.notes.push_back(name + " has no group to compare with")
                                          : findings.tables.push_back(comparison_table(summary["comparison"], name));
        }
        show_checks(findings);
        show_memory(findings);
        write_json(settings_.out / "server-decode-summary.json", summary);
        write_json(settings_.out / "decode-client.json", client_records(groups_));
        write_atomically(settings_.out / "memory.csv", memory_csv(trace_));
    }

private:
    // A single hash applies to the first workload, which by default is counting, as in lucebox.
    void check_expected_hashes() {
        const std::vector<std::string>& given = settings_.expected_hashes;
        if (given.size() > 1 && given.size() != workloads_.size())
            refuse("--expect-sha256 takes one hash, for the first workload, or one for each of the {}",
                   workloads_.size());
        for (std::string hash : given) {
            std::ranges::transform(hash, hash.begin(), [](unsigned char c) { return std::tolower(c); });
            if (hash.size() != 64 || hash.find_first_not_of("0123456789abcdef") != std::string::npos)
                refuse("--expect-sha256 takes 64 hexadecimal digits, not '{}'", printable(hash));
            expected_.push_back(hash);
        }
    }

    void keep_lengths_within(int context, Findings& findings) {
        std::erase_if(contexts_, [&](int length) {
            const bool beyond = int64_t{length} + max_tokens_ - 1 > context;
            if (beyond)
                findings.notes.push_back(fmt::format("{} + {} tokens are beyond the context of {}, and were left out",
                                                     length, max_tokens_, context));
            return beyond;
        });
        if (contexts_.empty()) fail("nothing was measured: no length fits the context of {}", context);
    }

    static void check_lengths(const Reply& reply, int prompt_tokens, int max_tokens) {
        if (reply.prompt_tokens != prompt_tokens) fail("the prompt had {} tokens", reply.prompt_tokens);
        if (reply.cached_tokens > 0) fail("{} tokens came from a cache", reply.cached_tokens);
        if (reply.completion_tokens != max_tokens || std::ssize(reply.tokens) != max_tokens)
            fail("the reply is short: {} of {} tokens",
                 std::min<int>(reply.completion_tokens, int(reply.tokens.size())), max_tokens);
        if (!(reply.decode_seconds > 0 && reply.prefill_seconds > 0 && reply.decode_steps > 0))
            fail("the server gave no timings");
    }

    void check_reply(const Group& group, const Workload& workload, size_t workload_index) const {
        const Reply &reply = group.replies.back(), &plain = group.replies.front();
        check_lengths(reply, group.context, max_tokens_);
        if (plain.decode_steps != plain.decoded_tokens()) fail("it did not take one step for each token");
        if (reply.tokens != plain.tokens || reply.text != plain.text)
            fail("the reply differs from plain decode: SHA-256 {:.12} against {:.12}, and the first {} tokens agree",
                 reply.sha256(), plain.sha256(),
                 std::ranges::mismatch(reply.tokens, plain.tokens).in1 - reply.tokens.begin());
        if (workload.counts && !counts_in_order(reply.text))
            fail("the reply is not the integers in order: \"{}\"", printable(reply.text, 200));
        if (workload_index < expected_.size() && reply.sha256() != expected_[workload_index])
            fail("the reply's SHA-256 is {}, not the expected one", reply.sha256());
    }

    void measure_group(const ServerProcess& server, size_t workload_index, int context) {
        const std::string& name = workloads_[workload_index];
        settings_.progress(
            fmt::format("{} at {}: plain decode, then {} + {} requests", name, context, warmups_, runs_));
        Workload workload = maker_.make(name, context, max_tokens_);
        Group& group = groups_.emplace_back(Group{name, context, workload.filler_sentences});
        group.first_measured = 1 + warmups_;
        for (int request = 0; request <= warmups_ + runs_; ++request) {
            settings_.poll();
            try {
                workload.request["speculative"] = request > 0;
                group.replies.push_back(chat(server.port(), workload.request, settings_.poll));
                check_reply(group, workload, workload_index);
            } catch (const RunError& error) {
                fail("{} at {}, {}: {}", name, context,
                     request == 0 ? "plain decode" : fmt::format("request {}", request), error.what());
            }
        }
        // Repeating a length shows whether the longer requests in between left stale state behind.
        for (const Group& before : groups_)
            if (before.workload == name && before.context == context &&
                before.replies[0].tokens != group.replies[0].tokens)
                fail("{} at {}: the reply differs from the one that this length gave before", name, context);
        group.passed = true;
        std::string against = "the first, by plain decode";
        if (std::ranges::count_if(groups_,
                                  [&](const Group& any) { return any.workload == name && any.context == context; }) > 1)
            against += "; this length's earlier run";
        if (workload.counts) against += "; the integers in order";
        if (workload_index < expected_.size()) against += fmt::format("; SHA-256 {:.12}", expected_[workload_index]);
        const bool is_independent = workload.counts || workload_index < expected_.size();
        checks_.rows.push_back({name, std::to_string(context), std::to_string(group.replies.size()), against,
                                is_independent ? "yes" : "no"});
    }

    void run_cycles(const ServerProcess& server, MemoryTrace& trace) {
        const int longest = std::ranges::max(contexts_), tokens = std::min(tokens_in_cycles, max_tokens_);
        std::vector<std::pair<int, Json>> requests;
        for (const int length : {longest / 4, longest, longest / 2 + 1}) {
            const int usable = std::min(longest, std::max(length, 300));
            requests.emplace_back(usable, maker_.make(workloads_.front(), usable, tokens).request);
        }
        settings_.progress(fmt::format("memory: {} cycles of {}, {} and {} tokens", memory_cycles, requests[0].first,
                                       requests[1].first, requests[2].first));
        for (int cycle = 0; cycle < memory_cycles; ++cycle) {
            for (const auto& [length, request] : requests) {
                settings_.poll();
                check_lengths(chat(server.port(), request, settings_.poll), length, tokens);
            }
            after_cycles_.push_back(trace.exact_sample());
        }
    }

    void show_checks(Findings& findings) const {
        if (checks_.rows.size() == 1) return;
        findings.tables.push_back(checks_);
        if (std::ranges::any_of(checks_.rows, [](const auto& row) { return row.back() == "no"; }))
            findings.notes.emplace_back(
                "a reply with no known answer was compared only with this engine's own, which shows that it repeats "
                "and not that it is right");
    }

    void show_memory(Findings& findings) const {
        constexpr double mebibyte = 1 << 20;
        Table table{"Memory gate", {{"After", "Host, MiB", "Device, MiB"}}};
        std::vector<double> marks;
        for (const auto& [seconds, host, device] : after_cycles_) {
            findings.gates["memory_cycles"].push_back({{"host_bytes", host}, {"device_bytes", device}});
            table.rows.push_back({fmt::format("cycle {}", table.rows.size()),
                                  fmt::format("{:.1f}", double(host) / mebibyte),
                                  device > 0 ? fmt::format("{:.1f}", double(device) / mebibyte) : "no GPU"});
            marks.push_back(seconds);
        }
        if (!marks.empty()) findings.tables.push_back(table);
        for (const auto& [name, bytes] :
             {std::pair("Host", &MemorySample::host_bytes), std::pair("Device", &MemorySample::device_bytes)}) {
            std::vector<Point> points;
            for (const MemorySample& sample : trace_)
                points.push_back({sample.seconds, double(sample.*bytes) / mebibyte});
            if (!points.empty() && points.back().y > 0)
                findings.figures.push_back(
                    line_plot(fmt::format("{} MiB over seconds; dashes end the cycles", name), points, marks));
        }
    }

    const Settings& settings_;
    Workloads maker_;
    std::vector<std::string> workloads_;
    std::vector<int> contexts_;
    int warmups_, runs_, max_tokens_, model_context_;
    std::vector<std::string> expected_;
    std::optional<Json> earlier_;

    int routes_ = 0;
    std::vector<Group> groups_;
    Table checks_{"Answers checked", {{"Workload", "Context", "Replies", "Each against", "Known answer"}}};
    std::vector<MemorySample> trace_, after_cycles_;
};

}  // namespace

std::unique_ptr<Trial> speed_trial(const engine::ModelFile& file, const Settings& settings) {
    return std::make_unique<SpeedTrial>(file, settings);
}

}  // namespace tandem::qualify
