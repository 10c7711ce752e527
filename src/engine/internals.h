// What the public classes hide. Only this folder includes it.
#pragma once

#include <filesystem>
#include <optional>

#include "base/sha256.h"
#include "engine/draft_length.h"
#include "engine/planner.h"
#include "models/model.h"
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

    // Fails for an engine that has not been loaded.
    models::Model& loaded();
    void check_prompt(std::span<const Token> prompt) const;
    // Appends tokens in one step of prefill.
    void prefill(kv::Sequence& sequence, std::span<const Token> tokens);
    // Reports the logits of the positions in [from, to) of the last prefill, which began at `chunk_begin`.
    void report_chunk_logits(int chunk_begin, int from, int to, const LogitsCallback& on_logits);
    // Reports the logits of the rows that were last sampled for.
    void report_logits(int first_position, int count, const LogitsCallback& on_logits);

    ModelFile file;
    std::shared_ptr<const gguf::Container> drafter;  // null without one
    // It is the file's, with the drafter and the number of routes that the options ask for.
    std::shared_ptr<const models::Architecture> architecture;
    ops::Machine machine;
    ops::DeviceHandle main;
    std::optional<PlannedOwner> second;
    Plan plan;
    bool counts_routes;
    AdaptiveDraftLength draft_length;
    size_t next_to_draft = 0;            // rotates the model's drafter among the requests that share a step
    std::optional<models::Model> model;  // once loaded
    std::vector<float> logits;           // of one row
    std::optional<Digest> arithmetic;    // once a disk cache has needed it
};

}  // namespace tandem::engine
