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
    Runtime(ModelFile opened, std::unique_ptr<backend::Backend> device, Plan planned)
        : file(std::move(opened)), backend(std::move(device)), plan(std::move(planned)) {}

    // Fails for an engine that has not been loaded.
    model::Model& loaded();
    void check_prompt(std::span<const Token> prompt) const;

    ModelFile file;
    std::unique_ptr<backend::Backend> backend;
    Plan plan;
    std::optional<model::Model> model;  // once loaded
    std::vector<float> logits;          // of one row
};

Plan make_plan(const ModelFile& file, const Options& options, backend::Backend& backend);
model::Capacity capacity_of(const Plan& plan);

}  // namespace tandem::engine
