#include "server/reports.h"

#include <ctime>

#include "server/owner_report.h"
#include "tandem/base/version.h"

namespace tandem::server {
namespace {

struct Metric {
    const char* name;  // a counter's name ends in _total
    const char* help;
    double value;
};

engine::Statistics statistics_of(const Service& service) {
    const engine::Scheduler* scheduler = service.scheduler;
    return scheduler != nullptr ? scheduler->statistics() : engine::Statistics();
}

std::vector<Metric> engine_metrics(const engine::Statistics& now) {
    const engine::CacheStatistics& cache = now.cache;
    const auto lost = std::ranges::count(now.placement.owners, true, &OwnerReport::lost);
    return {
        {"requests_running", "Requests that the scheduler is running.", double(now.running)},
        {"requests_waiting", "Requests in the queue.", double(now.waiting)},
        {"requests_finished_total", "Requests that ran to their end.", double(now.finished)},
        {"requests_cancelled_total", "Requests whose client left.", double(now.cancelled)},
        {"requests_failed_total", "Requests that ended with an error.", double(now.failed)},
        {"requests_rejected_total", "Requests that found the queue full.", double(now.rejected)},
        {"requests_paused_total", "Pre-emptions: times that a request gave up its KV cache pages to another.",
         double(now.paused)},
        {"cached_tokens_total", "Prompt tokens that came from the cache.", double(now.cached_tokens)},
        {"prefilled_tokens_total", "Prompt tokens that were computed.", double(now.prefilled_tokens)},
        {"generated_tokens_total", "Tokens of answers.", double(now.generated_tokens)},
        {"prefill_seconds_total", "Time that the engine spent in prefill.", now.prefill_seconds},
        {"decode_seconds_total", "Time that the engine spent in decode.", now.decode_seconds},
        {"decode_steps_total", "Steps of decode.", double(now.decode_steps)},
        {"drafts_offered_total", "Draft tokens that were verified.", double(now.drafts_offered)},
        {"drafts_accepted_total", "Draft tokens that were kept.", double(now.drafts_accepted)},
        {"cache_memory_hits_total", "Requests that resumed from memory.", double(cache.memory_hits)},
        {"cache_disk_hits_total", "Requests that resumed from disk.", double(cache.disk_hits)},
        {"cache_misses_total", "Requests that started cold.", double(cache.misses)},
        {"cache_memory_entries", "Snapshots in memory.", double(cache.memory_entries)},
        {"cache_memory_bytes", "Size of the cache in memory.", double(cache.memory_bytes)},
        {"cache_disk_entries", "Snapshots on disk.", double(cache.disk_entries)},
        {"cache_disk_bytes", "Size of the cache on disk.", double(cache.disk_bytes)},
        {"device_memory_bytes", "Memory in use on a main GPU, by all programs.", double(now.device_memory)},
        {"decode_routes_total", "Routes of decode, with several owners.", double(now.placement.decode.routes)},
        {"decode_main_routes_total", "Decode routes that the main device computed.",
         double(now.placement.decode.main_routes)},
        {"expert_swaps_total", "Experts that moved to the main device.", double(now.placement.swaps)},
        {"owners_lost", "Owners whose experts another computes now.", double(lost)},
    };
}

std::string metric_heading(std::string_view name, std::string_view help, std::string_view type) {
    return fmt::format("# HELP tandem_{0} {1}\n# TYPE tandem_{0} {2}\n", name, help, type);
}

std::string histogram_text(std::string_view name, std::string_view help, const Histogram& histogram) {
    std::string text = metric_heading(name, help, "histogram");
    for (size_t i = 0; i < Histogram::bounds.size(); ++i)
        text += fmt::format("tandem_{}_bucket{{le=\"{}\"}} {}\n", name, Histogram::bounds[i], histogram.within[i]);
    return text + fmt::format("tandem_{0}_bucket{{le=\"+Inf\"}} {1}\ntandem_{0}_sum {2}\ntandem_{0}_count {1}\n", name,
                              histogram.count, histogram.sum);
}

// A layer is a string with a character for each expert: 1 on the main device, and 0 on another owner.
JsonObject experts_json(const engine::ExpertPlan& plan, const std::vector<std::vector<int>>& hot) {
    std::vector<std::string> layers;
    for (const std::vector<int>& of_layer : hot.empty() ? plan.hot : hot) {
        std::string& owners = layers.emplace_back(plan.experts_in_layer[layers.size()], '0');
        for (const int expert : of_layer) owners.at(expert) = '1';
    }
    return JsonObject().add("device", plan.device).add("device_name", plan.device_name).add("layers", layers);
}

// The owners beside the main device. In `layers`, an expert has 0 on the main device, and otherwise its owner's number.
JsonObject owner_table_json(const engine::ExpertPlan& plan, const engine::Statistics& now) {
    std::vector<JsonObject> owners;
    for (const OwnerReport& owner : now.placement.owners) {
        const size_t index = owners.size();
        owners.push_back(owner_json(owner).add(
            "device_name", index < plan.owners.size() ? plan.owners[index].device_name : "the model's file"));
    }
    std::vector<std::string> layers;
    for (const std::vector<uint8_t>& row : now.owner_table) {
        std::string& digits = layers.emplace_back();
        for (const uint8_t owner : row) digits += char('0' + owner);
    }
    return JsonObject().add("others", owners).add("layers", layers);
}

}  // namespace

std::string_view state_of(const Service& service) {
    return service.draining ? "draining" : service.scheduler.load() != nullptr ? "ok" : "loading";
}

JsonObject model_json(const ServedModel& model, int64_t started) {
    std::tm parts{};
    const auto time = std::time_t(started);
    std::array<char, 32> date{};
    std::strftime(date.data(), date.size(), "%FT%TZ", gmtime_r(&time, &parts));
    return JsonObject()
        .add("id", model.id)
        .add("object", "model")
        .add("created", started)
        .add("owned_by", "tandem")
        .add("context_length", model.context)
        .add("max_model_len", model.context)
        .add("type", "model")
        .add("lifecycle", "active")
        .add("display_name", model.id)
        .add("created_at", date.data());
}

JsonObject props_json(const Service& service) {
    const ServedModel& model = service.model;
    const Defaults& own = model.defaults;
    const text::Tokenizer& tokenizer = model.tokenizer;
    const text::ReplyDefaults advised =
        tokenizer.chat_format().defaults({.thinking = model.thinking()}, model.checkpoint);
    const int limit = own.max_tokens.value_or(advised.max_tokens);
    const JsonObject sampling = JsonObject()
                                    .add("temperature", own.temperature.value_or(advised.temperature))
                                    .add("top_k", own.top_k)
                                    .add("top_p", own.top_p.value_or(advised.top_p))
                                    .add("min_p", own.min_p)
                                    .add("n_predict", limit)
                                    .add("max_tokens", limit);
    return JsonObject()
        .add("default_generation_settings", JsonObject().add("n_ctx", model.context).add("params", sampling))
        .add("total_slots", service.plan.sequences)
        .add("model_alias", model.id)
        .add("model_path", model.id)
        .add("modalities", JsonObject().add("vision", false).add("audio", false))
        .add("bos_token", tokenizer.bytes(tokenizer.bos()))
        .add("eos_token", tokenizer.bytes(tokenizer.eos()))
        .add("build_info", fmt::format("tandem {}", build_info().version));
}

JsonObject status_json(const Service& service) {
    const engine::Statistics now = statistics_of(service);
    const engine::Plan& plan = service.plan;
    JsonObject tiles, metrics;
    for (const engine::DeviceTuning& tuning : plan.tunings) tiles.add(tuning.device, tuning.tiles);
    for (const Metric& metric : engine_metrics(now)) metrics.add(metric.name, RawJson{fmt::format("{}", metric.value)});
    return JsonObject()
        .add("status", state_of(service))
        .add("version", build_info().version)
        .add("commit", build_info().commit)
        .add("model", service.model.id)
        .add("device", plan.device)
        .add("device_name", plan.device_name)
        .add("runtime", plan.runtime)
        .add("tiles", tiles)
        .add("profile_sha256", plan.profile_sha256)
        .add("context", plan.context)
        .add("vocabulary", service.model.tokenizer.size())
        .add("can_think", service.model.tokenizer.can_think())
        .add("parallel", plan.sequences)
        .add("chunk", plan.chunk)
        .add("prefill", name_of(plan.prefill))
        .add("routes_per_token", plan.routes)
        .add("planned_bytes", plan.total_bytes())
        .add("draft", plan.draft)
        .add("draft_width", plan.draft_width)
        .add("metrics", metrics)
        .add("owners", plan.experts ? std::optional(owner_table_json(*plan.experts, now)) : std::nullopt)
        .add("second_owner", plan.experts ? std::optional(experts_json(*plan.experts, now.hot)) : std::nullopt);
}

std::string metrics_text(const Service& service, const Traffic& traffic) {
    std::vector<Metric> metrics = engine_metrics(statistics_of(service));
    metrics.push_back({"http_connections", "Open connections.", double(traffic.connections)});
    std::string text;
    for (const auto& [name, help, value] : metrics)
        text += metric_heading(name, help, std::string_view(name).ends_with("_total") ? "counter" : "gauge") +
                fmt::format("tandem_{} {}\n", name, value);
    text += metric_heading("http_responses_total", "Responses, by their status.", "counter");
    for (const auto& [status, count] : traffic.responses)
        text += fmt::format("tandem_http_responses_total{{status=\"{}\"}} {}\n", status, count);
    return text +
           histogram_text("first_token_seconds", "From a request's last byte to its first text.", service.first_token) +
           histogram_text("request_seconds", "From a request's last byte to its last token.", service.duration);
}

}  // namespace tandem::server
