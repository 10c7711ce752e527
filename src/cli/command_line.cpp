#include "cli/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <climits>
#include <iostream>
#include <sstream>

#include "base/error.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/llama_options.h"
#include "cli/manuals.h"
#include "cli/perplexity.h"
#include "cli/qualify.h"
#include "cli/serve.h"
#include "cli/terminal.h"
#include "cli/text_commands.h"
#include "cli/values.h"
#include "models/names.h"
#include "tandem/base/version.h"

namespace tandem::cli {
namespace {

// CLI11 splits the words and writes the help. The values are read here, because it takes "010" as octal and "-1" as
// an unsigned number.
class Command {
public:
    Command(CLI::App& program, const char* name, const char* summary) : app_(program.add_subcommand(name, summary)) {}

    explicit Command(CLI::App& app) : app_(&app) {}

    // Returns the options of a group that were given, as arguments for another command.
    [[nodiscard]] std::vector<std::string> given(std::string_view group) const {
        std::vector<std::string> words;
        for (const CLI::Option* option : app_->get_options()) {
            if (option->get_group() != group || option->count() == 0) continue;
            words.push_back("--" + option->get_lnames().front());
            if (option->get_expected_max() > 0) words.push_back(option->results().back());
        }
        return words;
    }
    // Names are resolved only when the command runs, so that --help or a mistyped option starts no download.
    void runs(std::function<void()> action) {
        app_->callback([models = models_, drafters = drafters_, action = std::move(action)] {
            for (std::string* model : models) *model = local_name(*model);
            for (std::string* drafter : drafters)
                if (!models.empty()) *drafter = local_drafter(*drafter, *models.front());
            action();
        });
    }
    void drafter(std::string& name) { drafters_.push_back(&name); }
    void group(const char* title) { app_->option_defaults()->group(title); }

    CLI::Option* option(const char* names, const char* value_name, const char* help,
                        const std::function<void(const std::string&)>& take) {
        return app_->add_option_function<std::string>(names, take, help)
            ->type_name(value_name)
            ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    }
    CLI::Option* flag(const char* names, const char* help, std::function<void()> take) {
        return app_->add_flag_callback(names, std::move(take), help);
    }
    CLI::Option* flag(const char* names, const char* help, bool& target) {
        return flag(names, help, [&target] { target = true; });
    }
    template <class Target>
    CLI::Option* text(const char* names, const char* value_name, const char* help, Target& target) {
        return option(names, value_name, help, [&target](const std::string& value) { target = value; });
    }
    CLI::Option* repeated(const char* name, const char* value_name, const char* help, std::vector<std::string>& list) {
        return option(name, value_name, help, [](const std::string&) {})->each([&list](const std::string& value) {
            list.push_back(value);
        });
    }
    // `parse` takes the option's name and its value.
    template <class Target, class Parse>
    CLI::Option* parsed(const char* name, const char* value_name, const char* help, Target& target, Parse* parse) {
        return option(name, value_name, help, [=, &target](const std::string& value) { target = parse(name, value); });
    }
    void model(std::string& target) {
        models_.push_back(&target);
        text("MODEL", "",
             fmt::format("a GGUF file, a checkpoint's folder, hf:OWNER/NAME[/FILE|:QUANT], {}, mini, or "
                         "synthetic:PRESET[:TYPES]; also as -m",
                         fmt::join(models::short_names(), ", "))
                 .c_str(),
             target)
            ->required();
    }

private:
    CLI::App* app_;
    std::vector<std::string*> models_, drafters_;
};

void add_device_options(Command& command, engine::Options& options) {
    command.text("--device,--target-device", "DEVICE", "auto (default), cpu, cuda:N or hip:N", options.device);
    command.text("--tuning", "FILE", "a tuning table in place of that of `tandem tune`, or none", options.tuning);
    command.parsed("--device-memory", "SIZE", "cap on the device's memory, as in 32GiB", options.device_memory,
                   parse_size);
    command.parsed("--host-memory", "SIZE", "cap on the host memory that holds experts", options.host_memory,
                   parse_size);
    command.option("-t,--threads", "N", "threads on the CPU; -1 is automatic", [&options](const std::string& value) {
        options.threads = value == "-1" ? std::nullopt : std::optional(parse_number<int>("--threads", value));
    });
    command.option("--rocmfp2", "READING", "of the weight type 107: two-scales (default) or affine",
                   [&options](const std::string& name) { options.rocmfp2 = engine::parse_rocmfp2_reading(name); });
}

// Returns the option --prefill, for commands that exclude it or ask whether it was given.
CLI::Option* add_engine_options(Command& command, EngineArguments& options) {
    command.group("Engine options");
    // Options take effect in the order in which they are added here, so the others override this one.
    command.option("--profile", "NAME", "a hardware profile, such as r9700-strix or strix, or its file",
                   [&options](const std::string& name) { engine::apply_profile(name, options); });
    add_device_options(command, options);
    command.option(
        "-c,--max-ctx,--ctx-size", "N", "tokens of context; 0 is automatic", [&options](const std::string& value) {
            options.max_context = value == "0" ? std::nullopt : std::optional(parse_count("--max-ctx", value));
        });
    command.parsed("--chunk", "N", "tokens in a batch of prefill", options.chunk, parse_count);
    command.text("--expert-device", "DEVICE,...",
                 "other owners: auto (default), none, or any of cpu, cuda:N, hip:N and ucx://HOST:PORT",
                 options.expert_device);
    command.parsed("--expert-device-memory", "SIZE", "cap on each other owner's memory", options.expert_device_memory,
                   parse_size);
    command.option("--worker-key-file", "FILE", "the key that the workers were given",
                   [&options](const std::string& path) { options.worker_key = read_key_file(path); });
    options.log = log;
    command.parsed("--hot-experts", "N", "experts of each layer on the main device", options.hot_experts,
                   parse_number<int>);
    command.option("--placement", "NAME", "adaptive (default) or static",
                   [&options](const std::string& name) { options.placement = engine::parse_placement(name); });
    command.text("--hotness", "CSV", "a hotness table to start from", options.hotness);
    command.text("--decode-hotness", "CSV", "a table for decode, which takes precedence", options.decode_hotness);
    command.option("--save-hotness", "CSV", "write this run's routes as a hotness table",
                   [&options](const std::string& path) {
                       options.save_hotness = path;
                       options.count_routes = true;
                   });
    command.option(
        "--expert-top-k,--ds4-expert-top-k", "N", "use fewer experts than the model: an approximation",
        [&options](const std::string& value) { options.expert_top_k = parse_number<int>("--expert-top-k", value); });
    command.text(
        "--draft", "DRAFTER",
        "a DSpark GGUF, hf:..., auto, which downloads the one that matches, mini, synthetic, ngram or none (default)",
        options.draft);
    command.drafter(options.draft);
    command.option("--draft-width", "N", "rows of a verify step, 2 to 6, or auto (default)",
                   [&options](const std::string& value) {
                       options.draft_width =
                           value == "auto" ? std::nullopt : std::optional(parse_number<int>("--draft-width", value));
                   });
    command.flag("--no-graphs", "launch a step's kernels one by one, for drivers whose graphs are faulty",
                 [&options] { options.graphs = false; });
    command.flag("--reference", "use plain float32 on the CPU, which is slow", options.reference);
    command.flag("--no-cache-rounding", "with --reference: no FP8, FP4 or 16-bit storage",
                 [&options] { options.cache_rounding = false; });
    return command.option("--prefill,--ds4-prefill", "MODE", "exact (default), sparse or dense",
                          [&options](const std::string& name) { options.prefill = engine::parse_prefill_mode(name); });
}

void add_limit_option(Command& command, std::optional<int>& limit) {
    command.option(
        "-n,--max-tokens,--n-predict", "N", "limit on an answer's length; -1 is none",
        [&limit](const std::string& value) { limit = value == "-1" ? INT_MAX : parse_count("--max-tokens", value); });
}

void add_checkpoint_option(Command& command, std::optional<text::Checkpoint>& checkpoint) {
    command.option("--checkpoint", "NAME", "auto (default), 0731 or preview: the wording of the effort levels",
                   [&checkpoint](const std::string& name) { checkpoint = text::parse_checkpoint(name); });
}

void add_sampling_options(Command& command, RunArguments& arguments) {
    engine::Sampling& sampling = arguments.sampling;
    const auto real = [&](const char* name, const char* help, float& target) {
        command.parsed(name, "X", help, target, parse_number<float>);
    };
    command.group("Sampling options");
    command.option("--temperature", "X", "default: as the model's publisher advises; 0 takes the most likely token",
                   [&arguments](const std::string& value) {
                       arguments.sampling.temperature = parse_number<float>("--temperature", value);
                       arguments.has_temperature = true;
                   });
    command.parsed("--top-k", "N", "keep the N most likely tokens; default 0, all", sampling.top_k, parse_number<int>);
    real("--top-p", "keep the most likely tokens up to this probability; default 1", sampling.top_p);
    real("--min-p", "keep tokens at least X times as likely as the best; default 0", sampling.min_p);
    real("--repeat-penalty", "divides the logits of the answer's tokens; default 1", sampling.repeat_penalty);
    real("--presence-penalty", "subtracted once from their logits; default 0", sampling.presence_penalty);
    real("--frequency-penalty", "subtracted for each time they came; default 0", sampling.frequency_penalty);
    command.parsed("--seed", "N", "default: random", arguments.seed, parse_number<uint64_t>);
}

void add_run(CLI::App& program, RunArguments& arguments) {
    Command command(program, "run", "Answer one message, or chat");
    command.model(arguments.model);
    CLI::Option* prompt = command.text("-p,--prompt", "TEXT", "the message; without one, chat", arguments.prompt);
    command.text("-f,--prompt-file", "FILE", "the message, from a file; - is standard input", arguments.prompt_file)
        ->excludes(prompt);
    CLI::Option* system = command.text("--system", "TEXT", "a system message", arguments.system);
    CLI::Option* effort =
        command.option("--effort", "LEVEL", "of thinking: none, low, high or max; default low, and high for V4.1",
                       [&arguments](const std::string& name) { arguments.thinking = text::thinking_for_effort(name); });
    command.flag("--no-think", "the same as --effort none", [&arguments] { arguments.thinking = {.enabled = false}; })
        ->excludes(effort);
    command.flag("--raw", "continue the text, without the chat format", arguments.raw)
        ->excludes(system)
        ->excludes(effort);
    add_limit_option(command, arguments.max_tokens);
    command.repeated("--stop", "TEXT", "end the answer before this text; may be repeated", arguments.stops);
    command.flag("--ignore-eos", "go on after the end token", arguments.ignore_eos);
    command.flag("--json", "print one JSON object for each answer", arguments.json);
    add_checkpoint_option(command, arguments.checkpoint);
    add_sampling_options(command, arguments);
    add_engine_options(command, arguments.engine);
    command.runs([&arguments] { run(arguments); });
}

void add_access_options(Command& command, ServeArguments& arguments) {
    server::Options& options = arguments.server;
    command.group("Access and limits");
    CLI::Option* key = command.text("--api-key", "KEY", "require this key", options.access.api_key);
    command.text("--api-key-file", "FILE", "the same, hidden from the list of processes", arguments.api_key_file)
        ->excludes(key);
    command.repeated("--cors", "ORIGIN", "let this site's pages call, or * for all; may be repeated",
                     options.access.origins);
    command.repeated("--allow-host", "NAME", "accept this Host on loopback; may be repeated", options.access.hosts);
    command.parsed("--max-body", "SIZE", "default 32MiB", options.limits.body, parse_size);
    command.parsed("--max-connections", "N", "default 256", options.limits.connections, parse_count);
    command.parsed("--client-timeout", "SECONDS", "for a slow sender or reader; default 30", options.limits.timeout,
                   parse_number<float>);
    command.parsed("--heartbeat", "SECONDS", "of silence in a stream; default 5", options.limits.heartbeat,
                   parse_number<float>);
    command.parsed("--drain-timeout", "SECONDS", "for open requests after SIGTERM; default 30", options.drain_seconds,
                   parse_number<float>);
    command.flag("--log-prompts", "write every prompt to the log", options.logs_prompts);
}

void add_scheduling_options(Command& command, ServeArguments& arguments) {
    engine::ServingOptions& serving = arguments.server.serving;
    command.group("Scheduling and the prefix cache");
    command.parsed("--parallel", "N", "requests that run at once, 1 to 64; by default what memory suits",
                   arguments.parallel, parse_number<int>);
    command.parsed("--mixed-chunk", "N", "prompt tokens in a step that answers wait for", serving.mixed_chunk,
                   parse_count);
    command.parsed("--queue", "N", "requests that may wait; default 64", serving.queue, parse_number<int>);
    command.option("--kv-pool", "N", "tokens that the running requests hold together; default 0, automatic",
                   [&arguments](const std::string& value) {
                       arguments.pool_tokens = value == "0" ? 0 : parse_count("--kv-pool", value);
                   });
    command.option("--cache-memory", "SIZE", "host memory for the cache, or 0; default up to 8GiB",
                   [&serving](const std::string& value) {
                       serving.cache.memory = value == "0" ? 0 : parse_size("--cache-memory", value);
                   });
    command.text("--kv-cache-dir", "DIR", "also keep the cache in this folder", serving.cache.folder);
    command.parsed("--kv-cache-size", "SIZE", "of that folder; default 32GiB", serving.cache.disk, parse_size);
    command.parsed("--cache-interval", "N", "tokens between snapshots; default 8K", serving.cache.interval,
                   parse_count);
}

void add_request_defaults(Command& command, server::Defaults& defaults) {
    command.group("Defaults for requests");
    command.option("--effort", "LEVEL", "of thinking: none, low, high or max; default low, and high for V4.1",
                   [&defaults](const std::string& name) { defaults.thinking = text::thinking_for_effort(name); });
    command.parsed("--thinking-budget", "N", "tokens after which reasoning is closed", defaults.thinking_rules.budget,
                   parse_number<int>);
    command.flag("--close-reasoning", "an end token inside reasoning starts the answer",
                 defaults.thinking_rules.closes_on_end);
    add_limit_option(command, defaults.max_tokens);
    command.parsed("--temperature", "X", "default: as the model's publisher advises", defaults.temperature,
                   parse_number<float>);
    command.parsed("--top-p", "X", "default: as the model's publisher advises", defaults.top_p, parse_number<float>);
    command.parsed("--top-k", "N", "default 0, all", defaults.top_k, parse_number<int>);
    command.parsed("--min-p", "X", "default 0", defaults.min_p, parse_number<float>);
}

void add_serve(CLI::App& program, ServeArguments& arguments) {
    Command command(program, "serve", "Serve the OpenAI and Anthropic protocols, and a chat page");
    server::Options& options = arguments.server;
    command.model(arguments.model);
    command.text("--host", "ADDRESS", "default 127.0.0.1", options.host);
    command.parsed("--port", "N", "default 8080; 0 takes a free one", options.port, parse_number<int>);
    command.text("--alias", "NAME", "the model's id; default: its name in the file", options.alias);
    add_checkpoint_option(command, options.checkpoint);
    add_access_options(command, arguments);
    add_scheduling_options(command, arguments);
    add_request_defaults(command, options.defaults);
    add_engine_options(command, arguments.engine);
    command.runs([&arguments] { serve(arguments); });
}

void add_worker(CLI::App& program, WorkerArguments& arguments) {
    Command command(program, "worker", "Own experts for a Tandem on another machine");
    command.model(arguments.model);
    command
        .option("--key-file", "FILE", "a secret of at least 16 characters, which that Tandem has too",
                [&arguments](const std::string& path) { arguments.engine.worker_key = read_key_file(path); })
        ->required();
    command.text("--host", "ADDRESS", "default 127.0.0.1", arguments.host);
    command.parsed("--port", "N", "default 8090; 0 takes a free one", arguments.port, parse_number<int>);
    command.group("Device options");
    add_device_options(command, arguments.engine);
    command.runs([&arguments] { worker(arguments); });
}

void add_bench(CLI::App& program, BenchArguments& arguments) {
    Command command(program, "bench", "Measure prefill and decode");
    command.model(arguments.model);
    command.parsed("--context", "N,...", "prompt lengths; default 2048", arguments.contexts, parse_counts);
    command.parsed("--rows", "N,...", "rows in a step of decode, 1 to 64; 1 is always measured", arguments.rows,
                   parse_counts);
    command.parsed("--repeats", "N", "runs of prefill; default 3", arguments.repeats, parse_count);
    command.parsed("--steps", "N", "steps in each of the five runs of decode; default 128", arguments.steps,
                   parse_count);
    command.parsed("--seed", "N", "of the random tokens; default 1", arguments.seed, parse_number<uint64_t>);
    command.flag("--per-op", "also time each operation", arguments.per_op);
    command.flag("--json", "print one JSON object", arguments.json);
    add_engine_options(command, arguments.engine);
    command.runs([&arguments] { bench(arguments); });
}

void add_plan(CLI::App& program, PlanArguments& arguments) {
    Command command(program, "plan", "Show memory use and expert placement, without loading weights");
    command.model(arguments.model);
    command.flag("--json", "print one JSON object", arguments.json);
    add_engine_options(command, arguments.engine);
    command.runs([&arguments] { plan(arguments); });
}

void add_logits(CLI::App& program, LogitsArguments& arguments) {
    Command command(program, "logits", "Write every position's logits, by decode or, with --prefill, by prefill");
    command.model(arguments.model);
    command.text("--tokens", "FILE", "token ids; - is standard input", arguments.tokens)->required();
    command.text("-o,--out", "FILE", "gets little-endian float32, a row for each token", arguments.out)->required();
    CLI::Option* rows =
        command.parsed("--rows", "N", "tokens in a step of decode, 1 (default) to 64", arguments.rows, parse_count);
    CLI::Option* prefill = add_engine_options(command, arguments.engine)->excludes(rows);
    command.runs([&arguments, prefill] {
        arguments.prefill = prefill->count() > 0;
        logits(arguments);
    });
}

void add_qualify(CLI::App& program, QualifyArguments& arguments) {
    Command command(program, "qualify", "Measure a real server, check its answers and write a report");
    qualify::Settings& settings = arguments.settings;
    command.model(settings.model);
    command.text("-o,--out", "DIR", "gets the report and its evidence", settings.out)->required();
    command.parsed("--max-tokens", "N", "of a reply; default 128, or 2048 for tasks", settings.max_tokens, parse_count);
    command.flag("--hash-all", "also hash files above 1 GiB", settings.hashes_large_files);
    command.text("--server", "PROGRAM", "start this build of tandem, and not this program", settings.program);

    command.group("Speed");
    const std::array of_speed{
        command.flag("--sweep", "one workload at 2K, 4K, 8K, 16K and 2K again", settings.sweep),
        command.option("--workload", "NAME,...", "counting, code or prose; default all, or counting in a sweep",
                       [&settings](const std::string& names) { settings.workloads = CLI::detail::split(names, ','); }),
        command.parsed("--context", "N,...", "prompt lengths; default 2048", settings.contexts, parse_counts),
        command.parsed("--warmups", "N", "default 2", settings.warmups, parse_number<int>),
        command.parsed("--runs", "N", "measured requests; default 7, or 3 in a sweep", settings.runs, parse_count),
        command.option(
            "--expect-sha256", "HASH,...", "of the first workload's reply, or of each one's",
            [&settings](const std::string& list) { settings.expected_hashes = CLI::detail::split(list, ','); }),
        command.text("--against", "DIR", "compare with an earlier run", settings.against)};

    command.group("Quality");
    CLI::Option* smoke =
        command.repeated("--smoke", "FILE", "score GSM8K or HumanEval tasks instead; may be repeated", arguments.smoke);
    for (CLI::Option* option : of_speed) smoke->excludes(option);
    command.parsed("--limit", "N", "tasks from each file", settings.limit, parse_count)->needs(smoke);
    command
        .option("--effort", "LEVEL", "of thinking: none (default), low, high or max",
                [&settings](const std::string& name) {
                    (void)text::thinking_for_effort(name);
                    settings.effort = name;
                })
        ->needs(smoke);
    add_engine_options(command, arguments.engine)->excludes(smoke);
    command.option("--checkpoint", "NAME", "auto (default), 0731 or preview: the wording of the effort levels",
                   [](const std::string& name) { (void)text::parse_checkpoint(name); });
    command.runs([&arguments, command] {
        arguments.settings.engine_options = command.given("Engine options");
        run_qualification(arguments);
    });
}

EngineArguments changed_by(EngineArguments options, const std::string& model, const std::string& words) {
    CLI::App app;
    Command command(app);
    app.set_help_flag();
    add_engine_options(command, options);
    options.save_hotness.reset();
    try {
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        refuse("--against: {}", printable(error.what(), 400));
    }
    options.draft = local_drafter(options.draft, model);
    return options;
}

void add_perplexity(CLI::App& program, PerplexityArguments& arguments) {
    Command command(program, "perplexity", "Measure the perplexity of a text, and compare two configurations on it");
    command.model(arguments.measured.model);
    command.text("FILE", "", "a text; - is standard input", arguments.file)->required();
    command.parsed("--window", "N", "tokens that are read together; default 4096", arguments.window, parse_count);
    command.parsed("--max-tokens", "N", "score only the start of the text", arguments.max_tokens, parse_count);
    command.flag("--added-tokens", "read the spellings of control tokens as those tokens", arguments.added_tokens);
    const auto ignore = [](const std::string&) {};
    const CLI::Option* against =
        command.option("--against", "OPTIONS", "compare with the same and these, as in '--prefill exact'", ignore);
    const CLI::Option* other = command.option("--against-model", "MODEL", "compare with this model", ignore);
    command.flag("--json", "print one JSON object", arguments.json);
    add_engine_options(command, arguments.measured.engine);
    command.runs([&arguments, against, other] {
        if (*against || *other)
            arguments.baseline = {*other ? local_name(other->results().back()) : arguments.measured.model,
                                  changed_by(arguments.measured.engine, arguments.measured.model,
                                             *against ? against->results().back() : "")};
        perplexity(arguments);
    });
}

std::vector<CommandHelp> help_of(const CLI::App& program) {
    std::vector<CommandHelp> commands;
    for (const CLI::App* command : program.get_subcommands({})) {
        CommandHelp& help = commands.emplace_back(CommandHelp{command->get_name(), command->get_description(), {}});
        for (const CLI::Option* option : command->get_options()) {
            std::vector<std::string> names;
            for (const std::string& name : option->get_snames()) names.push_back("-" + name);
            for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
            if (names.empty()) names.push_back(option->get_name());
            help.options.push_back({names, option->get_expected_max() > 0 ? option->get_type_name() : "",
                                    option->get_description(), option->get_group()});
        }
    }
    return commands;
}

void add_manuals(CLI::App& program, std::string& shell) {
    Command(program, "manual", "Print the man page").runs([&program] { print(man_page(help_of(program))); });
    Command command(program, "completion", "Print the completion script of a shell");
    command.text("SHELL", "", "bash, zsh or fish", shell)->required();
    command.runs([&] { print(completion_script(shell, help_of(program))); });
}

void add_tokenize(CLI::App& program, std::string& model) {
    Command command(program, "tokenize", "Turn text into token ids");
    command.model(model);
    command.flag("--jsonl", R"(for each input line {"text": ...}, print an array of ids)", [] {})->required();
    command.runs([&model] { tokenize_jsonl(models::open_model(model).metadata, std::cin, std::cout); });
}

void add_render(CLI::App& program, RenderOptions& options) {
    Command command(program, "render", "Print the prompt and ids of a Chat Completions request");
    command.text("MODEL", "", "a model, or a GGUF that holds only a tokenizer", options.model)->required();
    command.text("REQUEST", "", "a JSON file; - is standard input", options.request)->required();
    add_checkpoint_option(command, options.checkpoint);
    command.runs([&options] {
        options.model = local_name(options.model);
        const gguf::Metadata metadata = models::open_model(options.model.string()).metadata;
        std::ostringstream rendered;
        render_request(metadata, options, rendered);
        print(rendered.str());
        if (const auto guess = text::checkpoint_guess(metadata, options.model); guess && !options.checkpoint)
            log(*guess);
    });
}

void add_inspect(CLI::App& program, InspectArguments& arguments) {
    Command command(program, "inspect", "Describe and validate a model");
    command.model(arguments.model);
    command.flag("--metadata", "list every key instead, of any GGUF", arguments.metadata);
    command.flag("--tensors", "list every tensor instead, of any GGUF", arguments.tensors);
    command.runs([&arguments] { inspect(arguments); });
}

models::SyntheticExperts parse_experts(std::string_view option, std::string_view name) {
    if (name != "q2" && name != "q4") refuse("{} takes q2 or q4, not '{}'", option, printable(name));
    return name == "q2" ? models::SyntheticExperts::Q2 : models::SyntheticExperts::Q4;
}

void add_pull(CLI::App& program, PullArguments& arguments) {
    Command command(program, "pull", "Download a model from the Hugging Face hub, and print its path");
    command.text("REPO", "", "OWNER/NAME[@REVISION][:QUANT], or a model's short name", arguments.repository)
        ->required();
    command.text("FILE", "", "a GGUF in it, where any shard brings them all; default: its checkpoint, converted",
                 arguments.file);
    command.flag("--draft", "also download the drafter that matches, and print its path", arguments.with_drafter);
    command.runs([&arguments] { pull(arguments); });
}

void add_models(CLI::App& program, ModelsArguments& arguments) {
    Command command(program, "models", "List the models that have short names, and how each would fit this machine");
    command.flag("--json", "print one JSON object", arguments.json);
    add_engine_options(command, arguments.engine);
    command.runs([&arguments] { list_models(arguments); });
}

void add_connect(CLI::App& program, ConnectArguments& arguments) {
    Command command(program, "connect", "Print a coding agent's settings for the running server");
    command.text("CLIENT", "", "claude, codex, opencode or aider", arguments.client)->required();
    CLI::Option* host = command.text("--host", "ADDRESS", "default 127.0.0.1", arguments.host);
    CLI::Option* port = command.parsed("--port", "N", "default 8080", arguments.port, parse_count);
    command.text("--url", "URL", "of the server, in place of those two", arguments.url)->excludes(host)->excludes(port);
    CLI::Option* key = command.text("--api-key", "KEY", "the server's key, which is not printed", arguments.api_key);
    command.text("--api-key-file", "FILE", "the same, hidden from the list of processes", arguments.api_key_file)
        ->excludes(key);
    command.flag("--json", "print one JSON object", arguments.json);
    command.runs([&arguments] { connect_client(arguments); });
}

void add_convert(CLI::App& program, ConvertArguments& arguments) {
    Command command(program, "convert", "Write a safetensors checkpoint as a GGUF");
    command.text("MODEL", "", "a checkpoint's folder, hf:OWNER/NAME, or a model's short name", arguments.model)
        ->required();
    command.text("-o,--out", "FILE", "the file to write", arguments.out)->required();
    command.text("--type", "TYPE", "of the matrices: q8_0 (default) or bf16", arguments.type);
    command.runs([&arguments] { convert(arguments); });
}

void add_synth(CLI::App& program, SynthArguments& arguments) {
    Command command(program, "synth", "Write a GGUF with a real model's layout and random weights");
    models::SyntheticOptions& model = arguments.model;
    command
        .text("--preset", "NAME",
              "tiny (36 MiB), slice (1.3 GiB), full (80.8 GiB), the same after v41-, or granite (1.3 GiB)",
              model.preset)
        ->required();
    command.text("-o,--out", "FILE", "the file to write", arguments.out);
    command.flag("--list", "print the tensors and write nothing", arguments.list);
    command.parsed("--seed", "N", "default 1", model.seed, parse_number<uint64_t>);
    command.parsed("--layers", "N", "replaces the preset's number of layers", model.layers, parse_count);
    command.parsed("--experts", "TYPE", "q2 (default) or q4", model.experts, parse_experts);
    command.text("--types", "NAME",
                 "of all matrices: rocmfp2-strix, mix-strix, mxfp4, ud-iq3-xxs, ud-iq1-s, or as in all-q5_k",
                 model.types);
    command.parsed("--expert-count", "N", "routed experts in a layer", model.expert_count, parse_count);
    command.parsed("--top-k", "N", "compressed rows that the indexer keeps", model.top_k, parse_count);
    command.text("--tokenizer", "GGUF", "take the tokenizer from this file", model.tokenizer);
    command.parsed("--threads", "N", "default: one for each core", arguments.threads, parse_count);
    command.runs([&arguments] { synth(arguments); });
}

void add_device_commands(CLI::App& program, DeviceArguments& arguments) {
    Command(program, "devices", "List the devices and measure how fast they read").runs(devices);
    Command test(program, "selftest", "Compare every operation on a device with the reference");
    test.text("--device", "DEVICE", "auto (default), cpu, cuda:N or hip:N", arguments.device);
    test.text("--tuning", "FILE", "a tuning table in place of that of `tandem tune`, or none", arguments.tuning);
    test.option("--report", "[FILE]", "add a short benchmark, and write all to a file; default tandem-report.txt",
                [&arguments](const std::string& name) { arguments.report = name.empty() ? "tandem-report.txt" : name; })
        ->expected(0, 1);
    test.runs([&arguments] { self_test(arguments, build_info().version); });
    Command tuner(program, "tune", "Find a GPU's fastest tile choices, and keep them for later runs");
    tuner.text("--device", "DEVICE", "auto (default), cuda:N or hip:N", arguments.device);
    tuner.text("--tuning", "FILE", "the table to write; default ~/.config/tandem/tuning.json", arguments.tuning);
    tuner.runs([&arguments] { tune(arguments); });
}

// Returns the words after the program's name in reverse order, as CLI11 takes them.
std::vector<std::string> words_for(const CLI::App& program, std::vector<std::string> words) {
    for (const CLI::App* command : program.get_subcommands({})) {
        if (words.empty() || command->get_name() != words.front() || command->get_option_no_throw("MODEL") == nullptr)
            continue;
        TranslatedWords translated = translate_llama_options(std::span(words).subspan(1), [&](const std::string& word) {
            const CLI::Option* option = word.starts_with('-') ? command->get_option_no_throw(word) : nullptr;
            return option != nullptr && option->get_expected_max() > 0;
        });
        for (const std::string& note : translated.notes) log(note);
        words.resize(1);
        words.insert(words.end(), translated.words.begin(), translated.words.end());
    }
    return {words.rbegin(), words.rend()};
}

}  // namespace

void run_command_line(int count, const char* const* words) {
    CLI::App program("Runs mixture-of-experts language models. `tandem COMMAND --help` lists a command's options.",
                     "tandem");
    const BuildInfo& build = build_info();
    program.set_version_flag("--version", fmt::format("tandem {}\ncommit {}, {}, {}", build.version, build.commit,
                                                      build.kind, build.compiler));
    program.require_subcommand(0, 1);
    program.get_formatter()->column_width(36);

    RunArguments for_run;
    ServeArguments for_serve;
    WorkerArguments for_worker;
    PlanArguments for_plan;
    BenchArguments for_bench;
    LogitsArguments for_logits;
    QualifyArguments for_qualify;
    for_qualify.settings.command_line.assign(words, words + count);
    PerplexityArguments for_perplexity;
    std::string for_tokenize, for_completion;
    RenderOptions for_render;
    InspectArguments for_inspect;
    PullArguments for_pull;
    ModelsArguments for_models;
    ConnectArguments for_connect;
    ConvertArguments for_convert;
    DeviceArguments for_devices;
    SynthArguments for_synth;
    add_run(program, for_run);
    add_serve(program, for_serve);
    add_connect(program, for_connect);
    add_worker(program, for_worker);
    add_plan(program, for_plan);
    add_bench(program, for_bench);
    add_qualify(program, for_qualify);
    add_perplexity(program, for_perplexity);
    add_logits(program, for_logits);
    add_tokenize(program, for_tokenize);
    add_render(program, for_render);
    add_inspect(program, for_inspect);
    add_models(program, for_models);
    add_pull(program, for_pull);
    add_convert(program, for_convert);
    add_device_commands(program, for_devices);
    add_synth(program, for_synth);
    add_manuals(program, for_completion);

    try {
        program.parse(words_for(program, {words + 1, words + count}));
    } catch (const CLI::Success& request) {
        program.exit(request);
        return;
    } catch (const ChecksumError& error) {
        if (program.got_subcommand("qualify"))
            fail("{}", error.what());  // for qualify, a wrong checksum is a failed guard
        throw;
    } catch (const CLI::ParseError& error) {
        refuse("{}; see --help", printable(error.what(), 400));
    }
    if (program.get_subcommands().empty()) refuse("name a command, as in `tandem run MODEL`; see --help");
}

}  // namespace tandem::cli
