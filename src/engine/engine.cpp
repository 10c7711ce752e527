#include "engine/engine.h"

#include <algorithm>
#include <set>

#include "backend/devices/devices.h"
#include "backend/reference/reference.h"
#include "base/error.h"
#include "engine/internals.h"

namespace tandem::engine {
namespace {

static_assert(max_step_rows == backend::max_decode_rows);

std::shared_ptr<Runtime> prepare(ModelFile file, const Options& options) {
    check(options);
    std::unique_ptr<backend::Backend> backend = options.reference
                                                    ? backend::reference::make_backend({options.cache_rounding})
                                                    : backend::open_device(options.device, options.threads.value_or(0));
    Plan plan = make_plan(file, options, *backend);
    if (options.device == "auto" && plan.device == "cpu")
        plan.notes.push_back("no GPU is in use: " + backend::list_devices().without_gpu);
    return std::make_shared<Runtime>(std::move(file), std::move(backend), std::move(plan));
}

}  // namespace

model::Model& Runtime::loaded() {
    if (!model) fail("the model has not been loaded");
    return *model;
}

void Runtime::check_prompt(std::span<const Token> prompt) const {
    if (prompt.empty()) refuse("the prompt has no tokens");
    if (prompt.size() > size_t(file.max_context()))
        refuse("the prompt has {} tokens, but the model's context is {}", prompt.size(), file.max_context());
    if (prompt.size() > size_t(plan.context))
        refuse("the prompt has {} tokens, but the context is {}; raise --max-ctx", prompt.size(), plan.context);
    file.check_tokens(prompt);
}

Engine::Engine(ModelFile file, const Options& options) : runtime_(prepare(std::move(file), options)) {}

const ModelFile& Engine::file() const { return runtime_->file; }
const Plan& Engine::plan() const { return runtime_->plan; }
void Engine::check_prompt(std::span<const Token> prompt) const { runtime_->check_prompt(prompt); }

void Engine::load(const std::function<void(uint64_t, uint64_t)>& progress) {
    if (runtime_->model) fail("the model is already loaded");
    const ModelFile::Contents& contents = file().contents();
    runtime_->model.emplace(contents.config, contents.tensors, *runtime_->backend, capacity_of(plan()), progress);
    runtime_->logits.resize(contents.config.vocabulary);
    runtime_->backend->wait();
}

Session Engine::open_session() { return Session(runtime_); }

double Engine::measure_read_rate() { return runtime_->backend->measure_read_rate(); }

uint64_t Engine::device_memory_in_use() const {
    const backend::DeviceInfo info = runtime_->backend->info();
    return info.total_bytes - info.free_bytes;
}

double Engine::distinct_experts() {
    model::Model& model = runtime_->loaded();
    const auto layers = int(model.config().layers.size());
    size_t total = 0;
    for (int layer = 0; layer < layers; ++layer) {
        const std::vector<int32_t> routes = model.read_routes(layer);
        total += std::set(routes.begin(), routes.end()).size();
    }
    return double(total) / layers;
}

void Engine::time_operations(bool on) { runtime_->loaded().time_operations(on); }

std::vector<OperationTime> Engine::operation_times() {
    model::Model& model = runtime_->loaded();
    std::vector<OperationTime> times;
    for (const auto& [name, calls, seconds, bytes] : model.operation_times()) {
        times.push_back({name, calls, seconds, bytes});
        if (name != "run_experts") continue;
        // The model counts an expert for each route, but one that several rows chose is read once.
        const size_t counted = std::min(model.read_routes(0).size(), size_t(model.config().experts));
        times.back().bytes = uint64_t(double(bytes) * distinct_experts() / double(counted));
    }
    return times;
}

}  // namespace tandem::engine
