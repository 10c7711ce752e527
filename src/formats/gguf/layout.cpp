#include <bit>

#include "base/error.h"
#include "formats/gguf/header.h"
#include "tandem/gguf/encoding.h"

namespace tandem::gguf {
namespace {

void append_value(std::string& out, const Value& value) {
    if (value.is_array) append(out, ValueType::Array);
    append(out, value.type);
    if (value.is_array) append(out, value.count);
    out += value.encoded;
}

}  // namespace

uint64_t data_alignment(const Metadata& metadata) {
    constexpr int64_t smallest = 8, largest = 1 << 24;
    const int64_t alignment = metadata.integer("general.alignment").value_or(32);
    if (alignment < smallest || alignment > largest || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
        refuse("general.alignment is {}, not a power of two from {} to {}", alignment, smallest, largest);
    }
    return alignment;
}

FileLayout lay_out(const Container& container) {
    const uint64_t alignment = data_alignment(container.metadata);
    FileLayout layout;
    std::string& header = layout.header;
    header = file_magic;
    append(header, file_version);
    append<uint64_t>(header, container.tensors.size());
    append<uint64_t>(header, container.metadata.entries().size());
    for (const auto& [key, value] : container.metadata.entries()) {
        append(header, key);
        append_value(header, value);
    }

    uint64_t data_bytes = 0;
    for (const Tensor& tensor : container.tensors) {
        append(header, tensor.name);
        append(header, static_cast<uint32_t>(tensor.dims.size()));
        for (const uint64_t dim : tensor.dims) append(header, dim);
        append(header, as_in_a_file(tensor.type));
        append(header, data_bytes);
        layout.offsets.push_back(data_bytes);
        data_bytes = align_up(data_bytes + tensor.bytes, alignment);
    }

    header.resize(align_up(header.size(), alignment));
    for (uint64_t& offset : layout.offsets) offset += header.size();
    layout.file_bytes = header.size() + data_bytes;
    return layout;
}

}  // namespace tandem::gguf
