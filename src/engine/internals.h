// What the public classes hide. Only this folder includes it.
#pragma once

#include <filesystem>
#include <optional>

#include "engine/engine.h"
#include "model/model.h"

namespace tandem::engine {

struct ModelFile::Contents {
    Contents(gguf::Container opened, std::filesystem::path from);

    gguf::Container container;
    std::filesystem::path path;  // empty for a model made in memory
    model::Config config;
    model::Tensors tensors;
};

// Shared by an engine and its sessions. Each member needs those above it.
struct Runtime {
    // Opens the devices and plans.
    Runtime(ModelFile opened, const Options& options);

    // Fails for an engine that has not been loaded.
    model::Model& loaded();
    void check_prompt(std::span<const Token> prompt) const;

    ModelFile file;
    model::Config config;  // the file's, with the routes that are asked for
    std::unique_ptr<backend::Backend> backend;
    std::optional<model::SecondOwner> second;
    Plan plan;
    bool counts_routes;
    std::optional<model::Model> model;  // once loaded
    std::vector<float> logits;          // of one row
};

}  // namespace tandem::engine
