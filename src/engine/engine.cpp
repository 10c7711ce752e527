#include "tandem/engine/engine.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/program.h"
#include "device/profiles/profile.h"
#include "engine/devices.h"
#include "engine/internals.h"
#include "engine/planner.h"
#include "experts/remote/connection.h"
#include "models/affine.h"
#include "models/registry.h"
#include "ops/tuning/tuning_table.h"

namespace tandem::engine {
namespace {

static_assert(max_decode_rows == ops::max_decode_rows && max_step_rows == kv::rollback_slack);
static_assert(max_draft_width <= kv::rollback_slack && max_sequences <= max_decode_rows);

std::shared_ptr<const gguf::Container> open_drafter(const ModelFile& file, const Options& options) {
    check(options);
    if (options.draft == "none" || options.draft == "ngram") return nullptr;
    const gguf::Container& target = file.contents().container;
    const models::Family& family = models::family_of(target);
    if (family.make_synthetic_drafter == nullptr) refuse("{} has no draft model; use --draft ngram", family.title);
    if (options.draft == "synthetic") return std::make_shared<gguf::Container>(family.make_synthetic_drafter(target));
    const std::filesystem::path path =
        options.draft == "mini" ? installed_model("mini-draft.gguf") : std::filesystem::path(options.draft);
    auto drafter = std::make_shared<gguf::Container>(gguf::open(path));
    family.add_codebooks(*drafter);
    if (options.rocmfp2 == RocmFp2Reading::Affine) models::read_as_affine(*drafter);
    return drafter;
}

std::shared_ptr<const models::Architecture> architecture_for(const ModelFile& file, const Options& options,
                                                             const gguf::Container* drafter) {
    const ModelFile::Contents& contents = file.contents();
    const int own = contents.architecture->dimensions().experts_used, routes = options.expert_top_k.value_or(0);
    if (routes < 0 || routes > own) refuse("--expert-top-k must be from 1 to the model's {}, not {}", own, routes);
    if (drafter == nullptr && routes == 0) return contents.architecture;
    return models::open_architecture(contents.container, {drafter, routes > 0 ? routes : own});
}

uint64_t bytes_in(const gguf::Container* file) {
    uint64_t bytes = 0;
    if (file != nullptr)
        for (const gguf::Tensor& tensor : file->tensors) bytes += tensor.bytes;
    return bytes;
}

}  // namespace

std::vector<std::filesystem::path> input_files(const ModelFile& file, const Options& options) {
    std::vector<std::filesystem::path> files;
    const auto add = [&](const gguf::Container& model) {
        for (const auto* list : {&model.files, &model.side_files})
            files.insert(files.end(), list->begin(), list->end());
    };
    add(file.contents().container);
    if (const auto drafter = open_drafter(file, options)) add(*drafter);
    const std::optional<std::filesystem::path> own_tuning =
        options.tuning ? std::optional<std::filesystem::path>(*options.tuning) : ops::local_tuning_path();
    for (const std::optional<std::filesystem::path>& table :
         std::initializer_list<std::optional<std::filesystem::path>>{
             options.hotness, options.decode_hotness, own_tuning,
             options.profile ? options.profile->tuning : std::nullopt})
        if (std::error_code absent; table && std::filesystem::is_regular_file(*table, absent)) files.push_back(*table);
    return files;
}

Runtime::Runtime(ModelFile opened, const Options& options)
    : file(options.rocmfp2 == RocmFp2Reading::Affine ? opened.as_affine() : std::move(opened)),
      drafter(open_drafter(file, options)),
      architecture(architecture_for(file, options, drafter.get())),
      machine(machine_for(options)),
      main(open_main(machine, options, *architecture, bytes_in(&file.contents().container) + bytes_in(drafter.get()))),
      plan(make_plan({file, *architecture, options, machine, main}, others)),
      counts_routes(options.count_routes) {
    if (models::looks_affine(file.contents().container))
        plan.notes.emplace_back("the weights of type 107 look affine; if the text is noise, add --rocmfp2 affine");
    plan.draft = drafter ? std::string(architecture->drafter()->kind) : options.draft;
    plan.draft_width = options.draft_width;
    plan.drafter_bytes = bytes_in(drafter.get());
    apply_tuning(main, options, plan);
    if (!others) return;
    for (const ops::DeviceHandle& device : others->devices) apply_tuning(device, options, plan);
}

void Runtime::test_devices() {
    std::vector<ops::DeviceHandle> devices{main};
    if (others) devices.insert(devices.end(), others->devices.begin(), others->devices.end());
    bool any_graphs = false;
    for (const ops::DeviceHandle& device : devices) {
        const std::optional<std::string> note = test_at_start(*device.backend(), *architecture);
        if (note && std::ranges::count(plan.notes, *note) == 0) plan.notes.push_back(*note);
        any_graphs = any_graphs || device.backend()->captures_graphs();
    }
    plan.graphs = plan.graphs && any_graphs;
}

models::Model& Runtime::loaded() {
    if (!model) fail("the model has not been loaded");
    return *model;
}

Runner& Runtime::loaded_runner() {
    loaded();
    return *runner;
}

void Runtime::check_prompt(std::span<const Token> prompt) const {
    if (prompt.empty()) refuse("the prompt has no tokens");
    if (prompt.size() > size_t(file.max_context()))
        refuse("the prompt has {} tokens, but the model's context is {}", prompt.size(), file.max_context());
    if (prompt.size() > size_t(plan.context))
        refuse("the prompt has {} tokens, but the context is {}; raise --max-ctx", prompt.size(), plan.context);
    file.check_tokens(prompt);
}

Engine::Engine(ModelFile file, const Options& options)
    : runtime_(std::make_shared<Runtime>(std::move(file), options)) {}

const ModelFile& Engine::file() const { return runtime_->file; }
const Plan& Engine::plan() const { return runtime_->plan; }
void Engine::check_prompt(std::span<const Token> prompt) const { runtime_->check_prompt(prompt); }

void Engine::load(const std::function<void(uint64_t, uint64_t)>& progress) {
    if (runtime_->model) fail("the model is already loaded");
    const models::Architecture& model = *runtime_->architecture;
    ops::Backend& backend = *runtime_->main.backend();
    runtime_->test_devices();
    std::optional<models::OtherOwners> others;
    if (runtime_->others) {
        using Files = std::pair<ModelFile, std::shared_ptr<const void>>;
        others = {runtime_->others->assignment, std::make_shared<Files>(runtime_->file, runtime_->drafter)};
    }
    runtime_->model.emplace(model, backend, capacity_of(plan()), progress, others);
    try {
        Runner& runner = runtime_->runner.emplace(*runtime_->model);
        if (runtime_->counts_routes) runner.count_routes();
        runner.capture_graphs(
            std::min(plan().sequences * (plan().draft == "none" ? 1 : max_draft_width), max_decode_rows));
        backend.wait();
    } catch (...) {
        // Loading can then be tried again.
        runtime_->runner.reset();
        runtime_->model.reset();
        throw;
    }
    if (const experts::Owners* owners = runtime_->model->owners(); owners != nullptr && !owners->note().empty())
        runtime_->plan.notes.push_back(owners->note());
}

Session Engine::open_session() { return Session(runtime_); }

double Engine::measure_read_rate() { return runtime_->main.measure_read_rate(); }

double Engine::measure_peer_read_rate() {
    if (!runtime_->others) return 0;
    double rate = 0;
    for (const ops::DeviceHandle& device : runtime_->others->devices) rate += device.measure_read_rate();
    for (const experts::Share& share : runtime_->others->assignment.shares)
        if (share.worker) rate += share.worker->worker().read_rate;
    // A disk tier alone runs on the main device's threads.
    return rate > 0 ? rate : measure_read_rate();
}

PlacementReport Engine::placement_report() const {
    const experts::Owners* owners = runtime_->loaded().owners();
    if (owners == nullptr) return {};
    PlacementReport report{owners->decode_activity(), owners->prefill_activity(), owners->swaps(),
                           owners->streamed_bytes()};
    if (owners->rates().link > 0) report.link_rate = 1 / owners->rates().link;
    if (owners->rates().fetching.main > 0) report.borrowing_rate = 1 / owners->rates().fetching.main;
    report.shared_width = owners->workload().shared_width;
    report.shared_peer_width =
        experts::shared_expert_split(owners->workload(), owners->rates(), report.decode.main_route_share()).peer;
    report.owners = owners->reports();
    return report;
}

std::string Engine::hotness() const {
    if (!runtime_->counts_routes) fail("routes were not counted");
    return experts::format_hotness(runtime_->loaded_runner().hotness(),
                                   file().contents().architecture->dimensions().experts_used);
}

uint64_t Engine::device_memory_in_use() const {
    const device::DeviceInfo info = runtime_->main.spec().info();
    return info.total_bytes - info.free_bytes;
}

double Engine::distinct_experts() {
    const Runner& runner = runtime_->loaded_runner();
    const int layers = runtime_->architecture->layers();
    size_t total = 0;
    for (int layer = 0; layer < layers; ++layer) {
        const std::vector<int32_t> routes = runner.read_routes(layer);
        total += std::set(routes.begin(), routes.end()).size();
    }
    return double(total) / layers;
}

void Engine::time_operations(bool on) { runtime_->loaded_runner().time_operations(on); }

std::vector<OperationTime> Engine::operation_times() {
    const Runner& runner = runtime_->loaded_runner();
    std::vector<OperationTime> times;
    for (const auto& [name, calls, seconds, bytes] : runner.operation_times()) {
        times.push_back({name, calls, seconds, bytes});
        if (name != "run_experts") continue;
        // Which of them each owner read is in the placement's report.
        if (plan().experts) times.back().bytes = 0;
        // The model counts an expert for each route, but one that several rows chose is read once.
        const size_t counted =
            std::min(runner.read_routes(0).size(), size_t(runtime_->architecture->dimensions().experts));
        times.back().bytes = uint64_t(double(times.back().bytes) * distinct_experts() / double(counted));
    }
    return times;
}

}  // namespace tandem::engine
