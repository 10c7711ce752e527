#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "base/format.h"
#include "formats/gguf/header.h"
#include "tandem/gguf/encoding.h"

namespace tandem::gguf {
namespace {

// In a file of 80 GiB a corrupt length can be absurd and still fit, so the file's size is too weak a bound. These
// limits are over ten times what published models need.
constexpr uint64_t max_header_bytes = 64 << 20;
constexpr uint64_t max_entries = 1 << 16;
constexpr uint64_t max_elements = 1 << 22;
constexpr uint64_t max_name_bytes = 1024;
constexpr uint32_t max_rank = 4;

// Checks the bounds of every read of the header. `subject` tells a refusal what was being read.
class Cursor {
public:
    explicit Cursor(std::string_view file) : file_(file) {}

    std::string subject = "the header";

    [[nodiscard]] uint64_t position() const { return position_; }
    [[nodiscard]] std::string_view since(uint64_t start) const { return file_.substr(start, position_ - start); }

    std::string_view take(uint64_t size) {
        if (size > max_header_bytes - position_) {
            refuse("corrupt: {} would make the header longer than {}", subject, format_bytes(max_header_bytes));
        }
        if (size > file_.size() - position_) refuse("truncated: it ends after {} bytes, in {}", file_.size(), subject);
        position_ += size;
        return file_.substr(position_ - size, size);
    }

    template <class T>
    T read() {
        return load<T>(take(sizeof(T)).data());
    }

    uint64_t count(const char* things, uint64_t limit) {
        const auto claimed = read<uint64_t>();
        if (claimed > limit) refuse("corrupt: {} claims {} {}, and the limit is {}", subject, claimed, things, limit);
        return claimed;
    }

    std::string_view name() { return take(count("bytes for its name", max_name_bytes)); }

private:
    std::string_view file_;
    uint64_t position_ = 0;
};

void read_signature(Cursor& cursor, std::string_view file) {
    if (file.starts_with("version https://git-lfs")) {
        refuse("a Git LFS pointer, not the model itself; fetch the model with `git lfs pull`");
    }
    if (!file_magic.starts_with(file.substr(0, file_magic.size()))) refuse("not a GGUF file");
    cursor.take(file_magic.size());
    const auto version = cursor.read<uint32_t>();
    if (version == file_version << 24) refuse("a big-endian GGUF, which is not supported");
    // Version 3 only added big-endian files to version 2.
    if (version != file_version && version != 2) refuse("GGUF version {} is not supported, only 2 and 3", version);
}

ValueType read_value_type(Cursor& cursor) {
    const auto type = cursor.read<ValueType>();
    if (type > ValueType::F64) {
        refuse("corrupt: {} has the unknown value type {}", cursor.subject, static_cast<uint32_t>(type));
    }
    return type;
}

Value read_value(Cursor& cursor) {
    Value value{read_value_type(cursor), false, 1, {}};
    if (value.type == ValueType::Array) {
        value.is_array = true;
        value.type = read_value_type(cursor);
        if (value.type == ValueType::Array) refuse("{} holds nested arrays, which are not supported", cursor.subject);
        value.count = cursor.count("elements", max_elements);
    }
    const uint64_t start = cursor.position();
    if (value.type == ValueType::String) {
        for (uint64_t i = 0; i < value.count; ++i) cursor.take(cursor.read<uint64_t>());
    } else {
        cursor.take(value.count * element_bytes(value.type));
    }
    value.encoded = cursor.since(start);
    return value;
}

Metadata read_metadata(Cursor& cursor, uint64_t keys) {
    Metadata metadata;
    for (uint64_t i = 0; i < keys; ++i) {
        cursor.subject = fmt::format("key {} of {}", i + 1, keys);
        const std::string_view key = cursor.name();
        cursor.subject = "the key " + printable(key);
        if (key.empty()) refuse("corrupt: key {} of {} has no name", i + 1, keys);
        if (metadata.contains(key)) refuse("corrupt: {} appears twice", cursor.subject);
        metadata.set(key, read_value(cursor));
    }
    return metadata;
}

void read_tensor_table(Cursor& cursor, uint64_t count, ParsedHeader& header) {
    std::unordered_set<std::string> names;
    for (uint64_t i = 0; i < count; ++i) {
        cursor.subject = fmt::format("the entry of tensor {} of {}", i + 1, count);
        Tensor& tensor = header.tensors.emplace_back();
        tensor.name = cursor.name();
        if (!names.insert(tensor.name).second) refuse("corrupt: the tensor {} appears twice", printable(tensor.name));
        const auto rank = cursor.read<uint32_t>();
        if (rank > max_rank) refuse("corrupt: the tensor {} claims {} dimensions", printable(tensor.name), rank);
        tensor.dims.resize(rank);
        for (uint64_t& dim : tensor.dims) dim = cursor.read<uint64_t>();
        tensor.type = cursor.read<TensorType>();
        if (tensor.type != as_in_a_file(tensor.type))
            refuse("the tensor {} has the unknown type {}", printable(tensor.name), uint32_t(tensor.type));
        tensor.bytes = tensor_bytes(tensor.name, tensor.type, tensor.dims);
        header.offsets.push_back(cursor.read<uint64_t>());
    }
}

// llama.cpp gave plain E4M3 the id that unsloth's files give MXFP8. Only the room for a tensor tells them apart.
void refuse_plain_e4m3(const Tensor& tensor, uint64_t room, uint64_t alignment) {
    const uint64_t weights = tensor.bytes / 33 * 32;
    if (tensor.type == TensorType::MXFP8 && room < tensor.bytes && room >= weights &&
        room <= align_up(weights, alignment))
        refuse("the tensor {} has the type 43 as plain E4M3, which is not supported; MXFP8 is", printable(tensor.name));
}

// Checks the table's offsets, and makes them count from the start of the file.
void place_tensors(ParsedHeader& header, uint64_t header_bytes, uint64_t file_bytes) {
    constexpr uint64_t max_offset = uint64_t{1} << 50;
    const uint64_t alignment = data_alignment(header.metadata);
    const uint64_t data_start = align_up(header_bytes, alignment);
    std::vector<size_t> order(header.tensors.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return header.offsets[a] < header.offsets[b]; });

    for (size_t at = 0; at < order.size(); ++at) {
        const uint64_t next = at + 1 < order.size() ? header.offsets[order[at + 1]] : file_bytes - data_start;
        refuse_plain_e4m3(header.tensors[order[at]], next - header.offsets[order[at]], alignment);
    }

    std::string previous;
    uint64_t end = 0;
    for (const size_t i : order) {
        const std::string name = printable(header.tensors[i].name);
        uint64_t& offset = header.offsets[i];
        if (offset > max_offset) refuse("corrupt: the tensor {} has the impossible offset {}", name, offset);
        if (offset % alignment != 0) {
            refuse("corrupt: the tensor {} has the offset {}, which is not aligned to {}", name, offset, alignment);
        }
        offset += data_start;
        if (offset < end) refuse("corrupt: the tensors {} and {} overlap", previous, name);
        end = offset + header.tensors[i].bytes;
        previous = name;
    }
    if (end > file_bytes) {
        refuse("truncated: it has {} bytes, but its tensors need {} ({} more)", file_bytes, end,
               format_bytes(end - file_bytes));
    }
}

}  // namespace

ParsedHeader parse_header(std::string_view file) {
    Cursor cursor(file);
    read_signature(cursor, file);
    const uint64_t tensors = cursor.count("tensors", max_entries);
    const uint64_t keys = cursor.count("keys", max_entries);
    ParsedHeader header;
    header.metadata = read_metadata(cursor, keys);
    read_tensor_table(cursor, tensors, header);
    place_tensors(header, cursor.position(), file.size());
    return header;
}

}  // namespace tandem::gguf
