// A GGUF's header, and then the configuration, tensors and tokenizer that a model reads from it.
#include <sys/mman.h>

#include <algorithm>

#include "formats/gguf/header.h"
#include "fuzz/targets.h"
#include "models/registry.h"
#include "tandem/text/tokenizer.h"

namespace tandem::fuzz {
namespace {

// An input is only the start of a file, so that it can describe a whole model and stay small.
constexpr size_t file_bytes = size_t{64} << 20;

void read_model(std::string_view file) {
    gguf::ParsedHeader header = gguf::parse_header(file);
    for (const auto& [key, value] : header.metadata.entries())
        require(value.summary().find('\n') == std::string::npos, "a value's summary is one line");
    for (size_t i = 0; i < header.tensors.size(); ++i) {
        gguf::Tensor& tensor = header.tensors[i];
        require(header.offsets[i] <= file.size() && tensor.bytes <= file.size() - header.offsets[i],
                "a tensor lies inside the file");
        tensor.read = [](uint64_t /*offset*/, std::span<std::byte> out) { std::ranges::fill(out, std::byte{}); };
    }
    const gguf::Container container{std::move(header.metadata), std::move(header.tensors), nullptr};
    accepts([&] {
        const text::Tokenizer tokenizer(container.metadata);
        (void)tokenizer.decode(tokenizer.encode("Tandem, 284 <think>é\n", text::AddedTokens::Recognised));
    });
    (void)models::open_architecture(container);
}

bool run_gguf(std::string_view input) {
    accepts([&] { read_model(input); });
    static auto* const file =
        static_cast<char*>(mmap(nullptr, file_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    static size_t dirty = 0;
    input = input.substr(0, file_bytes);
    std::fill_n(file, std::exchange(dirty, input.size()), 0);
    std::ranges::copy(input, file);
    return accepts([&] { read_model({file, file_bytes}); });
}

std::vector<std::string> gguf_seeds() {
    return {gguf::lay_out(models::make_synthetic({.layers = 1})).header,
            gguf::lay_out(models::make_synthetic({.layers = 4})).header,
            gguf::lay_out(models::make_synthetic({.preset = "granite-tiny", .layers = 1})).header};
}

}  // namespace

const Target gguf_reader{"gguf", run_gguf, gguf_seeds};

}  // namespace tandem::fuzz
