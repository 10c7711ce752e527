// The commands, and the arguments of each. They throw InputError for bad input and RunError for a failed run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/synthetic/synthetic.h"
#include "tandem/engine/options.h"
#include "tandem/text/checkpoint.h"
#include "tandem/text/conversation.h"

namespace tandem::cli {

struct EngineArguments : engine::Options {
    std::optional<std::string> save_hotness;
};

struct RunArguments {
    std::string model;
    EngineArguments engine;
    engine::Sampling sampling;
    bool has_temperature = false;  // otherwise the chat format's advice replaces that of `sampling`
    std::optional<uint64_t> seed;
    std::optional<int> max_tokens;
    std::optional<std::string> prompt, prompt_file, system;
    std::vector<std::string> stops;
    std::optional<text::Thinking> thinking;
    std::optional<text::Checkpoint> checkpoint;
    bool raw = false, json = false, ignore_eos = false;
};
void run(const RunArguments& arguments);

struct LogitsArguments {
    std::string model;
    EngineArguments engine;
    std::string tokens, out;
    std::optional<int> rows;
    bool prefill = false;
};
void logits(const LogitsArguments& arguments);

struct BenchArguments {
    std::string model;
    EngineArguments engine;
    std::vector<int> contexts{2048};
    std::vector<int> rows{1};
    int repeats = 3;  // runs of prefill
    int steps = 128;  // steps in a run of decode
    uint64_t seed = 1;
    bool per_op = false, json = false;
};
void bench(const BenchArguments& arguments);

struct WorkerArguments {
    std::string model;
    engine::Options engine;
    std::string host = "127.0.0.1";
    int port = 8090;
};
void worker(const WorkerArguments& arguments);

struct PlanArguments {
    std::string model;
    EngineArguments engine;
    bool json = false;
};
void plan(const PlanArguments& arguments);

struct InspectArguments {
    std::string model;
    bool metadata = false, tensors = false;
};
void inspect(const InspectArguments& arguments);

struct PullArguments {
    std::string repository, file;
    bool with_drafter = false;
};
void pull(const PullArguments& arguments);
// Runs models::resolve_name with a progress bar.
std::string local_name(const std::string& model);
std::string local_drafter(const std::string& drafter, const std::string& model);

struct ModelsArguments {
    EngineArguments engine;
    bool json = false;
};
void list_models(const ModelsArguments& arguments);

struct ConnectArguments {
    std::string client;
    std::optional<std::string> url, api_key, api_key_file;
    std::string host = "127.0.0.1";
    int port = 8080;
    bool json = false;
};
void connect_client(const ConnectArguments& arguments);

struct ConvertArguments {
    std::string model, out, type = "q8_0";
};
void convert(const ConvertArguments& arguments);

struct SynthArguments {
    models::SyntheticOptions model;
    std::optional<std::string> out;
    int threads = 0;
    bool list = false;
};
void synth(const SynthArguments& arguments);

void devices();

struct DeviceArguments {
    std::string device = "auto";
    std::optional<std::string> tuning;
    std::optional<std::string> report;
};
void self_test(const DeviceArguments& arguments, std::string_view version);
void tune(const DeviceArguments& arguments);

}  // namespace tandem::cli
