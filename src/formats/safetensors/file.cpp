#include "formats/safetensors/file.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json_field.h"
#include "base/portable.h"
#include "base/watched_file.h"

namespace tandem::safetensors {
namespace {

constexpr uint64_t length_bytes = sizeof(uint64_t);
// A tensor's entry takes about 120 bytes, so this holds more than 100,000 of them.
constexpr uint64_t max_header_bytes = 16 << 20;
constexpr int64_t max_offset = int64_t{1} << 50;
constexpr size_t max_rank = 8;

struct Entry {
    gguf::Tensor tensor;
    uint64_t offset;
};

std::string read_range(const WatchedFile& file, uint64_t offset, uint64_t size) {
    std::string bytes(size, 0);
    file.read_at(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

std::string read_header(const WatchedFile& file) {
    const std::string start = read_range(file, 0, std::min<uint64_t>(file.size(), 32));
    if (start.starts_with("version https://git-lfs"))
        refuse("a Git LFS pointer, not the weights; fetch them with `git lfs pull`");
    if (start.size() <= length_bytes) refuse("truncated: it has only {} bytes", start.size());
    if (start[length_bytes] != '{') refuse("not a safetensors file");
    const auto length = read_unaligned<uint64_t>(start.data());
    if (length > max_header_bytes)
        refuse("corrupt: its header claims {} bytes, and the limit is {}", length, format_bytes(max_header_bytes));
    if (length > file.size() - length_bytes)
        refuse("truncated: it ends after {} bytes, in a header of {}", file.size(), length);
    return read_range(file, length_bytes, length);
}

gguf::TensorType read_type(const JsonField& dtype) {
    using enum gguf::TensorType;
    for (const gguf::TensorType type : {BF16, F16, F32})
        if (dtype.string() == gguf::size_of(type).name) return type;
    dtype.refuse_as_not("BF16, F16 or F32");
}

Entry read_entry(std::string_view name, const JsonField& field) {
    gguf::Tensor tensor;
    tensor.name = name;
    tensor.type = read_type(field["dtype"]);
    const JsonField shape = field["shape"], offsets = field["data_offsets"];
    if (!shape.is_array() || shape.value().size() > max_rank)
        shape.refuse_as_not(fmt::format("an array of at most {} sizes", max_rank));
    for (const JsonField& size : shape.elements()) tensor.dims.insert(tensor.dims.begin(), size.integer(0, max_offset));
    tensor.bytes = gguf::tensor_bytes(name, tensor.type, tensor.dims);

    if (!offsets.is_array() || offsets.value().size() != 2) offsets.refuse_as_not("a start and an end");
    const uint64_t start = offsets.elements()[0].integer(0, max_offset);
    const uint64_t end = offsets.elements()[1].integer(0, max_offset);
    if (start + tensor.bytes != end)
        refuse("corrupt: the tensor {} needs {} bytes, but its offsets are {} and {}", printable(name), tensor.bytes,
               start, end);
    return {std::move(tensor), start};
}

// The format allows no gaps, so that a file cannot hide other content.
void check_coverage(std::vector<Entry>& entries, uint64_t data_start, uint64_t file_bytes) {
    std::ranges::sort(entries, {}, &Entry::offset);
    uint64_t end = 0;
    for (const auto& [tensor, offset] : entries) {
        if (offset != end)
            refuse("corrupt: the tensor {} {}", printable(tensor.name),
                   offset < end ? "overlaps another" : "follows bytes that belong to no tensor");
        end += tensor.bytes;
    }
    end += data_start;
    if (end > file_bytes)
        refuse("truncated: it has {} bytes, but its tensors need {} ({} more)", file_bytes, end,
               format_bytes(end - file_bytes));
    if (end < file_bytes) refuse("corrupt: it has {} bytes after its last tensor", file_bytes - end);
}

std::vector<gguf::Tensor> read_tensors(const std::shared_ptr<const WatchedFile>& file) {
    const std::string header = read_header(*file);
    const uint64_t data_start = length_bytes + header.size();
    const Json json = parse_json(header);
    std::vector<Entry> entries;
    for (const auto& [name, field] : JsonField(json).members())
        if (name != "__metadata__") entries.push_back(read_entry(name, field));
    check_coverage(entries, data_start, file->size());

    std::vector<gguf::Tensor> tensors;
    for (Entry& entry : entries) {
        entry.tensor.read = gguf::file_reader(entry.tensor, file, data_start + entry.offset);
        tensors.push_back(std::move(entry.tensor));
    }
    return tensors;
}

}  // namespace

std::vector<gguf::Tensor> open(const std::filesystem::path& path) {
    const auto file = std::make_shared<const WatchedFile>(path);
    try {
        return read_tensors(file);
    } catch (const InputError& error) {
        refuse("{}: {}", file->name(), error.what());
    }
}

}  // namespace tandem::safetensors
