// Runs the same tasks under each prefill mode. Generated code is saved for HumanEval's scorer, and never run.
#include <array>

#include "base/error.h"
#include "base/format.h"
#include "qualify/client.h"
#include "qualify/plots.h"
#include "qualify/server_process.h"
#include "qualify/tasks.h"
#include "qualify/trial.h"

namespace tandem::qualify {
namespace {

constexpr std::array smoke_modes{"exact", "dense", "sparse"};

class SmokeTrial : public Trial {
public:
    explicit SmokeTrial(const Settings& settings)
        : settings_(settings), max_tokens_(settings.max_tokens.value_or(2048)) {
        for (const auto& [name, text] : settings.smoke) {
            const std::vector<SmokeTask> read = read_tasks(text, name);
            std::copy_n(read.begin(), std::min<size_t>(read.size(), settings.limit.value_or(INT32_MAX)),
                        std::back_inserter(tasks_));
        }
    }

    [[nodiscard]] Json options() const override {
        return {{"tasks", tasks_.size()},
                {"modes", smoke_modes},
                {"max_tokens", max_tokens_},
                {"effort", settings_.effort}};
    }

    void measure(Findings& findings) override {
        for (const char* mode : smoke_modes) {
            ServerProcess server(settings_, {"--prefill", mode}, findings);
            settings_.progress(fmt::format("{} tasks with {} prefill", tasks_.size(), mode));
            std::vector<Reply>& replies = replies_.emplace_back();
            for (const SmokeTask& task : tasks_) {
                settings_.poll();
                try {
                    replies.push_back(chat(server.port(),
                                           {{"messages", {{{"role", "user"}, {"content", task.message}}}},
                                            {"reasoning_effort", settings_.effort},
                                            {"temperature", 0},
                                            {"max_tokens", max_tokens_}},
                                           settings_.poll));
                } catch (const RunError& error) {
                    fail("{} with {} prefill: {}", printable(task.id), mode, error.what());
                }
            }
            server.stop();
        }
    }

    void conclude(Findings& findings) override {
        Table table{"Tasks", {{"Prefill", "Right", "Share", "Same text as exact", "Cut at the limit", "Completions"}}};
        std::vector<Bar> bars;
        Json modes = Json::object();
        for (size_t mode = 0; mode < replies_.size(); ++mode) {
            const std::string name = smoke_modes.at(mode);
            const Json& result = modes[name] = result_of(mode);
            const int right = result["right"], scored = result["scored"];
            const double share = 100.0 * right / std::max(scored, 1);
            table.rows.push_back({name, fmt::format("{} of {}", right, scored),
                                  scored > 0 ? fmt::format("{:.1f}%", share) : "",
                                  fmt::format("{} of {}", result["same_as_exact"].get<int>(), replies_[mode].size()),
                                  python_json(result["cut"]), result.value("completions", "")});
            if (scored > 0) bars.push_back({name, share, {}});
        }
        if (!replies_.empty()) findings.tables.push_back(table);
        const auto numeric =
            std::ranges::count_if(tasks_, [](const SmokeTask& task) { return task.number.has_value(); });
        findings.notes.push_back(fmt::format(
            "{} tasks are checked by their last number against the task file's, and {} with code are saved and not run",
            numeric, std::ssize(tasks_) - numeric));
        if (!bars.empty()) findings.figures.push_back(bar_plot("Right answers, %", bars));
        write_json(settings_.out / "smoke.json", {{"schema_version", schema_version}, {"modes", modes}});
    }

private:
    [[nodiscard]] Json result_of(size_t mode) const {
        int scored = 0, right = 0, same = 0, cut = 0;
        std::string completions;
        Json records = Json::array();
        for (size_t i = 0; i < replies_[mode].size(); ++i) {
            const SmokeTask& task = tasks_[i];
            const Reply& reply = replies_[mode][i];
            same += int(reply.tokens == replies_.front()[i].tokens);
            cut += int(reply.finish_reason == "length");
            Json record{{"id", task.id}, {"finish_reason", reply.finish_reason}, {"text", reply.text}};
            if (task.number) {
                const bool is_right = final_number(reply.text) == task.number;
                record.update({{"expected", *task.number}, {"right", is_right}});
                ++scored;
                right += int(is_right);
            } else {
                completions +=
                    JsonObject().add("task_id", task.id).add("completion", completion_from(reply.text)).text() + "\n";
            }
            records.push_back(record);
        }
        Json result{{"scored", scored}, {"right", right}, {"same_as_exact", same}, {"cut", cut}};
        if (!completions.empty()) {
            const std::string name = fmt::format("completions-{}.jsonl", smoke_modes.at(mode));
            write_atomically(settings_.out / name, completions);
            result["completions"] = name;
        }
        result["records"] = records;
        return result;
    }

    const Settings& settings_;
    int max_tokens_;
    std::vector<SmokeTask> tasks_;
    std::vector<std::vector<Reply>> replies_;  // [mode][task]
};

}  // namespace

std::unique_ptr<Trial> smoke_trial(const Settings& settings) { return std::make_unique<SmokeTrial>(settings); }

}  // namespace tandem::qualify
