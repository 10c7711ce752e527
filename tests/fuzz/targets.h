// Every reader of bytes that come from outside, for libFuzzer and for the seeded tests.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::fuzz {

struct Target {
    std::string_view name;
    // Returns whether the input was accepted. Any exception is a fault.
    bool (*run)(std::string_view input);
    // Returns inputs that the target accepts.
    std::vector<std::string> (*seeds)();
};

extern const Target gguf_reader, codebook_tables, hotness_table, cache_files, schema_compiler, output_parser,
    request_decoder, safetensors_reader, checkpoint_conversion, worker_messages;
inline const std::vector<const Target*> targets{
    &gguf_reader,   &codebook_tables, &hotness_table,      &cache_files,           &schema_compiler,
    &output_parser, &request_decoder, &safetensors_reader, &checkpoint_conversion, &worker_messages};

void require(bool holds, std::string_view what);
// Returns false if `action` refuses its input, which it must do in one line.
bool accepts(const std::function<void()>& action);

}  // namespace tandem::fuzz
