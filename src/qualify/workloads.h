// Builds the requests that are measured: filler text and then a task, in an exact number of prompt tokens.
#pragma once

#include "qualify/evidence.h"
#include "tandem/engine/model_file.h"

namespace tandem::qualify {

struct Workload {
    Json request;
    int filler_sentences = 0;
    bool counts = false;  // the reply must be the integers in order
};

class Workloads {
public:
    explicit Workloads(const engine::ModelFile& file);

    // Refuses any name but "counting", "code" and "prose", and a length that the task alone exceeds.
    [[nodiscard]] Workload make(std::string_view name, int prompt_tokens, int max_tokens) const;

private:
    [[nodiscard]] int tokens_in(const Json& request) const;

    text::Tokenizer tokenizer_;
    bool synthetic_, mini_;
};

// Returns whether the text counts from 1, with white space or commas between the numbers. The last may be cut short.
bool counts_in_order(std::string_view text);

}  // namespace tandem::qualify
