// What the public classes hide. Only this folder includes it.
#pragma once

#include <filesystem>
#include <optional>

#include "base/sha256.h"
#include "engine/draft_length.h"
#include "engine/planner.h"
#include "engine/runner.h"
#include "kv/prefix_cache.h"
#include "ops/backends/devices/machine.h"
#include "tandem/engine/engine.h"

namespace tandem::engine {

struct ModelFile::Contents {
    Contents(gguf::Container opened, std::filesystem::path from);

    gguf::Container container;
    std::filesystem::path path;  // empty for a model made in memory
    std::shared_ptr<const models::Architecture> architecture;
};

// Shared by an engine and its sessions. Each member needs those above it.
struct Runtime {
    // Opens the devices and plans.
    Runtime(ModelFile opened, const Options& options);

    // Runs the start-up self-test on every GPU, and adds what it finds to the plan.
    void test_devices();
    // Both fail for an engine that has not been loaded.
    models::Model& loaded();
    Runner& loaded_runner();
    void check_prompt(std::span<const Token> prompt) const;

    ModelFile file;
    std::shared_ptr<const gguf::Container> drafter;  // null without one
    // It is the file's, with the drafter and the number of routes that the options ask for.
    std::shared_ptr<const models::Architecture> architecture;
    ops::Machine machine;
    ops::DeviceHandle main;
    std::optional<PlannedOwners> others;
    Plan plan;
    bool counts_routes;
    AdaptiveDraftLength draft_length;
    size_t next_to_draft = 0;                        // rotates the model's drafter among the requests that share a step
    std::optional<models::Model> model;              // once loaded
    std::optional<Runner> runner;                    // likewise
    std::optional<Digest> arithmetic;                // once a disk cache has needed it
    std::unique_ptr<kv::PrefixCache> session_cache;  // once a session has run
};

}  // namespace tandem::engine
