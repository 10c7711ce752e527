#include "formats/gguf/tensor.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/format.h"
#include "base/watched_file.h"
#include "formats/gguf/foreign_types.h"

namespace tandem::gguf {
namespace {

// This limit is far beyond any model, and low enough that sums of sizes and offsets cannot wrap.
constexpr uint64_t max_weights = uint64_t{1} << 44;

}  // namespace

uint64_t tensor_bytes(std::string_view name, TensorType type, std::span<const uint64_t> dims) {
    const TypeSize size = size_of(type);
    if (size.name == nullptr) refuse("the tensor {} has {}", printable(name), describe_foreign_type(uint32_t(type)));
    if (dims.empty()) refuse("the tensor {} has no dimensions", printable(name));
    uint64_t weights = 1;
    for (const uint64_t dim : dims) {
        if (dim == 0 || dim > max_weights / weights) {
            refuse("the tensor {} has the impossible shape {}", printable(name), format_shape(dims));
        }
        weights *= dim;
    }
    if (dims[0] % size.block_weights != 0) {
        refuse("the tensor {} has rows of {}, which do not divide into {} blocks of {}", printable(name), dims[0],
               size.name, size.block_weights);
    }
    return row_bytes(type, weights);
}

void check_range(std::string_view name, uint64_t tensor_size, uint64_t offset, uint64_t size) {
    if (offset > tensor_size || size > tensor_size - offset) {
        fail("a read of {} bytes at {} leaves the tensor {}, which has {}", size, offset, printable(name), tensor_size);
    }
}

decltype(Tensor::read) file_reader(const Tensor& tensor, std::shared_ptr<const WatchedFile> file, uint64_t start) {
    return [file = std::move(file), start, name = tensor.name, bytes = tensor.bytes](uint64_t offset,
                                                                                     std::span<std::byte> out) {
        check_range(name, bytes, offset, out.size());
        file->read_at(start + offset, out);
    };
}

Tensor make_tensor(std::string name, TensorType type, std::vector<uint64_t> dims, std::span<const std::byte> bytes) {
    const uint64_t size = tensor_bytes(name, type, dims);
    if (size != bytes.size()) fail("the tensor {} needs {} bytes, not {}", printable(name), size, bytes.size());
    const auto copy = std::make_shared<const std::vector<std::byte>>(bytes.begin(), bytes.end());
    auto read = [name, copy](uint64_t offset, std::span<std::byte> out) {
        check_range(name, copy->size(), offset, out.size());
        std::copy_n(copy->data() + offset, out.size(), out.begin());
    };
    return {std::move(name), type, std::move(dims), size, nullptr, std::move(read)};
}

std::string format_shape(std::span<const uint64_t> dims) {
    std::string out;
    for (const uint64_t dim : dims) out += (out.empty() ? "" : " x ") + std::to_string(dim);
    return out;
}

}  // namespace tandem::gguf
