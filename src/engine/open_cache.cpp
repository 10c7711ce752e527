#include "engine/open_cache.h"

#include "base/error.h"
#include "device/cpu/allowance.h"
#include "kv/model_digest.h"
#include "ops/selftest/selftest.h"

namespace tandem::engine {
namespace {

// Raise it with any change to the bytes of a sequence's state. Stored entries are then rebuilt from their tokens.
constexpr int arithmetic_version = 2;
constexpr uint64_t most_automatic_memory = uint64_t{8} << 30;

// Hashes the state after a fixed text of more than a page, which passes through the model's own forward pass.
Digest state_after_fixed_text(Runtime& runtime) {
    const Plan& plan = runtime.plan;
    std::vector<Token> probe(std::min(plan.context, ops::page_tokens + 4));
    for (size_t i = 0; i < probe.size(); ++i) probe[i] = Token((i * i * 131 + 7) % runtime.file.vocabulary());
    const std::unique_ptr<kv::Sequence> sequence = runtime.model->new_sequence();
    for (std::span<const Token> rest = probe; !rest.empty();) {
        const size_t count = std::min<size_t>(rest.size(), plan.chunk);
        const Run chunk{sequence.get(), rest.first(count), Run::Kind::Chunk};
        runtime.runner->run({&chunk, 1});
        rest = rest.subspan(count);
    }
    const kv::StateSpec& spec = runtime.model->pool().spec();
    return Sha256()
        .add(fmt::format("{}:{}:{}:", arithmetic_version, spec.ring_bytes(), spec.page_bytes()))
        .add(sequence->live_state())
        .finish();
}

// This shows changes that nobody announced: another kernel, compiler, GPU or drafter, or another reading of the
// weights. A text long enough to reach every kernel would take minutes on a CPU, so seeded operations stand in for it.
Digest arithmetic_of(Runtime& runtime) {
    if (runtime.arithmetic) return *runtime.arithmetic;
    Sha256 hash;
    runtime.runner->lend_backend([&](ops::Backend& backend, const ops::Limits& limits) {
        hash.add(selftest::probe_arithmetic(backend, limits, runtime.architecture->matrix_types()));
    });
    return runtime.arithmetic.emplace(hash.add(state_after_fixed_text(runtime)).finish());
}

kv::Origin origin_of(Runtime& runtime, const std::filesystem::path& folder) {
    const Plan& plan = runtime.plan;
    const ModelFile::Contents& file = runtime.file.contents();
    const std::string settings =
        fmt::format("{}:{}:{}", plan.device.substr(0, plan.device.find(':')), name_of(plan.prefill), plan.routes);
    return {kv::model_digest(file.container, folder), Sha256().add(settings).finish(), arithmetic_of(runtime)};
}

}  // namespace

void check(const ServingOptions& options) {
    if (options.queue < 0) refuse("--queue must be at least 0, not {}", options.queue);
    if (options.mixed_chunk && *options.mixed_chunk < 1)
        refuse("--mixed-chunk must be at least 1, not {}", *options.mixed_chunk);
    if (options.cache.interval < 1) refuse("--cache-interval must be at least 1, not {}", options.cache.interval);
    if (options.cache.folder) const kv::Folder usable(*options.cache.folder);
}

std::unique_ptr<kv::PrefixCache> open_cache(Runtime& runtime, const CacheOptions& options, const Log& log) {
    const kv::StateSpec& spec = runtime.loaded().pool().spec();
    const uint64_t memory =
        options.memory.value_or(std::min(device::cpu::read_allowance().free_bytes / 4, most_automatic_memory));
    if (!options.folder) return std::make_unique<kv::PrefixCache>(memory, Digest{}, spec, nullptr);

    auto folder = std::make_unique<kv::Folder>(*options.folder);
    const kv::Origin origin = origin_of(runtime, folder->path());
    return std::make_unique<kv::PrefixCache>(
        memory, origin.seed(), spec, std::make_unique<kv::Disk>(std::move(folder), options.disk, origin, spec, log));
}

}  // namespace tandem::engine
