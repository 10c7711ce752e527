#include "qualify/results.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/json_field.h"
#include "base/read.h"
#include "qualify/plots.h"

namespace tandem::qualify {
namespace {

constexpr const char *median_key = "server_decode_tok_s_median", *least_key = "server_decode_tok_s_min",
                     *most_key = "server_decode_tok_s_max";

// Returns that figure of each measured request, in ascending order.
template <class Figure>
std::vector<double> figures_of(const Group& group, const Figure& figure) {
    std::vector<double> values;
    for (const Reply& reply : group.measured()) values.push_back(std::invoke(figure, reply));
    std::ranges::sort(values);
    return values;
}

template <class Figure>
double median_of(const Group& group, const Figure& figure, int decimals) {
    const std::vector<double> values = figures_of(group, figure);
    return rounded((values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2, decimals);
}

double prefill_rate(const Reply& reply) { return reply.prompt_tokens / reply.prefill_seconds; }
double tokens_per_step(const Reply& reply) { return double(reply.decoded_tokens()) / reply.decode_steps; }

Json group_summary(const Group& group, int routes) {
    Json records = Json::array();
    double tokens = 0, seconds = 0;
    for (const Reply& reply : group.measured()) {
        records.push_back({{"tokens", reply.completion_tokens},
                           {"decoded_tokens", reply.decoded_tokens()},
                           {"seconds", reply.decode_seconds},
                           {"tok_s", rounded(reply.engine_rate(), 3)},
                           {"acceptance", rounded(reply.acceptance(), 4)},
                           {"steps", reply.decode_steps},
                           {"prefill_tok_s", rounded(prefill_rate(reply), 3)}});
        tokens += reply.decoded_tokens();
        seconds += reply.decode_seconds;
    }
    const std::vector<double> rates = figures_of(group, &Reply::engine_rate);
    const Reply& plain = group.replies.front();
    return {{"workload", group.workload},
            {"target_context", group.context},
            {"n", rates.size()},
            {"completion_tokens", plain.completion_tokens},
            {median_key, median_of(group, &Reply::engine_rate, 3)},
            {least_key, rounded(rates.front(), 3)},
            {most_key, rounded(rates.back(), 3)},
            {"server_decode_tok_s_weighted", rounded(tokens / seconds, 3)},
            {"acceptance_median", median_of(group, &Reply::acceptance, 4)},
            {"tokens_per_step_median", median_of(group, tokens_per_step, 3)},
            {"routes_per_token", routes},
            {"server_prefill_tok_s_median", median_of(group, prefill_rate, 3)},
            {"sha256", plain.sha256()},
            {"diagnostics",
             {{"plain_decode_tok_s", rounded(plain.engine_rate(), 3)},
              {"client_tok_s_median", median_of(group, &Reply::client_rate, 3)},
              {"first_text_seconds_median", median_of(group, &Reply::first_text_seconds, 4)}}},
            {"records", records}};
}

std::string label_of(const Json& group) {
    return fmt::format("{} at {}", group.at("workload").get<std::string>(), group.at("target_context").get<int>());
}

std::string fixed(const Json& number, int decimals) { return fmt::format("{:.{}f}", number.get<double>(), decimals); }

}  // namespace

Json client_records(const std::vector<Group>& groups) {
    Json all = Json::array();
    for (const Group& group : groups) {
        Json requests = Json::array();
        for (const Reply& reply : group.replies)
            requests.push_back({{"kind", requests.empty()                         ? "plain"
                                         : requests.size() < group.first_measured ? "warmup"
                                                                                  : "measured"},
                                {"status", 200},
                                {"wall_seconds", reply.wall_seconds},
                                {"first_text_seconds", reply.first_text_seconds},
                                {"prompt_tokens", reply.prompt_tokens},
                                {"completion_tokens", reply.completion_tokens},
                                {"finish_reason", reply.finish_reason},
                                {"text", reply.text},
                                {"sha256", reply.sha256()},
                                {"client_tok_s", rounded(reply.client_rate(), 3)}});
        all.push_back({{"workload", group.workload},
                       {"target_context", group.context},
                       {"filler_sentences", group.filler_sentences},
                       {"requests", requests}});
    }
    return {{"schema_version", schema_version}, {"groups", all}};
}

Json summary_of(const std::vector<Group>& groups, int warmups, int runs, int routes) {
    Json passed = Json::array();
    for (const Group& group : groups)
        if (group.passed) passed.push_back(group_summary(group, routes));
    return {{"schema_version", schema_version},
            {"metric", "model-side DSpark decode"},
            {"warmup", warmups},
            {"runs", runs},
            {"groups", passed}};
}

Table result_table(const Json& summary) {
    Table table{"Result, by the engine's clock",
                {{"Workload", "Decode tok/s", "Range", "Acceptance", "Tokens/step", "Routes/token", "Prefill tok/s",
                  "SHA-256"}}};
    for (const Json& group : summary["groups"])
        table.rows.push_back({label_of(group), fixed(group[median_key], 1),
                              fixed(group[least_key], 1) + " to " + fixed(group[most_key], 1),
                              fixed(group["acceptance_median"], 2), fixed(group["tokens_per_step_median"], 2),
                              fixed(group["routes_per_token"], 0), fixed(group["server_prefill_tok_s_median"], 0),
                              group["sha256"].get<std::string>().substr(0, 12)});
    return table;
}

Table client_table(const Json& summary) {
    Table table{"Diagnostics, not results",
                {{"Workload", "Client's clock, tok/s", "First text, s", "One plain decode, tok/s"}}};
    for (const Json& group : summary["groups"]) {
        const Json& figures = group["diagnostics"];
        table.rows.push_back({label_of(group), fixed(figures["client_tok_s_median"], 1),
                              fixed(figures["first_text_seconds_median"], 3), fixed(figures["plain_decode_tok_s"], 1)});
    }
    return table;
}

std::vector<std::string> result_figures(const Json& summary) {
    const auto bars = [&](const char* median, const char* each) {
        std::vector<Bar> list;
        for (const Json& group : summary["groups"]) {
            Bar& bar = list.emplace_back(Bar{label_of(group), group[median], {}});
            for (const Json& record : group["records"]) bar.samples.push_back(record[each]);
        }
        return list;
    };
    return {bar_plot("Decode, tok/s: the median, and each request", bars(median_key, "tok_s")),
            bar_plot("Prefill, tok/s", bars("server_prefill_tok_s_median", "prefill_tok_s"))};
}

Json read_summary(const std::filesystem::path& folder) {
    const std::filesystem::path path = folder / "server-decode-summary.json";
    const std::string bytes = read_text(path, 16 << 20);
    try {
        Json summary = parse_json(bytes);
        const JsonField root(summary);
        (void)root["schema_version"].integer(schema_version, schema_version);
        for (const JsonField& group : root["groups"].elements()) {
            (void)group["target_context"].integer(1, INT32_MAX);
            (void)group["workload"].string_or("");
            for (const char* key : {median_key, least_key, most_key}) (void)group[key].number(1e-9, 1e12);
        }
        if (root["groups"].elements().empty()) refuse("it has no results");
        return summary;
    } catch (const InputError& error) {
        refuse("{} cannot be compared: {}", display_name(path), error.what());
    }
}

Json compare_summaries(const Json& ours, const Json& theirs) {
    std::vector<Json> unpaired(theirs["groups"].begin(), theirs["groups"].end());
    const auto spread = [](const Json& group) {
        return group[most_key].get<double>() - group[least_key].get<double>();
    };
    Json pairs = Json::array();
    for (const Json& group : ours["groups"]) {
        // lucebox's summaries name no workload, because counting is its only one.
        const auto other = std::ranges::find_if(unpaired, [&](const Json& each) {
            return each["target_context"] == group["target_context"] &&
                   each.value("workload", Json("counting")) == group["workload"];
        });
        if (other == unpaired.end()) continue;
        const double here = group[median_key], there = (*other)[median_key];
        const double wider = std::max(spread(group), spread(*other));
        const bool has_spread = group["n"] > 1 && other->value("n", Json(1)) > 1;
        pairs.push_back(
            {{"workload", group["workload"]},
             {"target_context", group["target_context"]},
             {"tok_s", here},
             {"other_tok_s", there},
             {"spread", rounded(wider, 3)},
             {"exceeds_spread", has_spread ? Json(std::abs(here - there) > wider) : Json()},
             {"same_text", other->contains("sha256") ? Json((*other)["sha256"] == group["sha256"]) : Json()}});
        unpaired.erase(other);
    }
    return pairs;
}

Table comparison_table(const Json& comparison, const std::string& with) {
    Table table{"Against " + with, {{"Workload", "Here", "There", "Change", "Spread", "Difference", "Text"}}};
    for (const Json& pair : comparison) {
        const double change = pair["tok_s"].get<double>() / pair["other_tok_s"].get<double>() - 1;
        const auto either = [&](const char* key, const char* yes, const char* no) {
            return pair[key].is_null() ? "unknown" : pair[key] ? yes : no;
        };
        table.rows.push_back({label_of(pair), fixed(pair["tok_s"], 1), fixed(pair["other_tok_s"], 1),
                              fmt::format("{:+.1f}%", 100 * change), fixed(pair["spread"], 1),
                              either("exceeds_spread", "exceeds the spread", "within the spread"),
                              either("same_text", "same", "differs")});
    }
    return table;
}

}  // namespace tandem::qualify
