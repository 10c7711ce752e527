// What the public classes hide. Only this folder includes it.
#pragma once

#include <filesystem>
#include <optional>

#include "engine/draft_length.h"
#include "hardware/machine.h"
#include "models/model.h"
#include "tandem/engine/engine.h"

namespace tandem::engine {

struct ModelFile::Contents {
    Contents(gguf::Container opened, std::filesystem::path from);

    gguf::Container container;
    std::filesystem::path path;  // empty for a model made in memory
    models::Config config;
    models::Tensors tensors;
};

// Shared by an engine and its sessions. Each member needs those above it.
struct Runtime {
    // Opens the devices and plans.
    Runtime(ModelFile opened, const Options& options);

    // Fails for an engine that has not been loaded.
    models::Model& loaded();
    void check_prompt(std::span<const Token> prompt) const;
    // Appends tokens in one step of prefill.
    void prefill(models::Sequence& sequence, std::span<const Token> tokens);
    // Of the last prefill, which began at `chunk_begin`: the logits of the positions in [from, to).
    void report_chunk_logits(int chunk_begin, int from, int to, const LogitsCallback& on_logits);
    // Of the rows that were last drawn for.
    void report_logits(int first_position, int count, const LogitsCallback& on_logits);

    ModelFile file;
    std::shared_ptr<const gguf::Container> drafter;  // null without one
    models::Tensors tensors;  // both are the file's, with the drafter's layers and the routes that are asked for
    models::Config config;
    hardware::Machine machine;
    std::unique_ptr<ops::Backend> backend;
    std::optional<models::SecondOwner> second;
    Plan plan;
    bool counts_routes;
    AdaptiveDraftLength draft_length;
    size_t next_to_draft = 0;            // rotates the model's drafter among the requests that share a step
    std::optional<models::Model> model;  // once loaded
    std::vector<float> logits;           // of one row
};

}  // namespace tandem::engine
