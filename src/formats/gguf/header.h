// Everything in a GGUF before the tensors' data, parsed from bytes and encoded to them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/container.h"

namespace tandem::gguf {

struct ParsedHeader {
    Metadata metadata;
    std::vector<Tensor> tensors;    // without `mapped` and `read`
    std::vector<uint64_t> offsets;  // of each tensor, from the start of the file
};

// `file` is the whole file, of which only the header is touched. It checks that every tensor lies inside the file.
ParsedHeader parse_header(std::string_view file);

struct FileLayout {
    std::string header;             // padded up to the first tensor
    std::vector<uint64_t> offsets;  // of each tensor, from the start of the file
    uint64_t file_bytes = 0;        // the last tensor is padded too
};

// Returns the layout of the file that would hold a container, with the tensors in their order.
FileLayout lay_out(const Container& container);

// Returns the alignment of tensor offsets: `general.alignment`, or else 32.
uint64_t data_alignment(const Metadata& metadata);

}  // namespace tandem::gguf
