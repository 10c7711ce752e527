#include "formats/gguf/container.h"

#include "base/error.h"
#include "base/watched_file.h"
#include "formats/gguf/file_names.h"
#include "formats/gguf/header.h"
#include "formats/gguf/shards.h"

namespace tandem::gguf {
namespace {

// A header that changed while it was parsed is reported as that, whether or not it still looks sound.
ParsedHeader parse_mapped(const WatchedFile& file, std::span<const std::byte> bytes) {
    try {
        ParsedHeader header = parse_header({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
        file.check_unchanged();
        return header;
    } catch (const InputError& error) {
        file.check_unchanged();
        refuse("{}: {}", file.name(), error.what());
    }
}

}  // namespace

const Tensor* Container::find(std::string_view name) const {
    for (const Tensor& tensor : tensors) {
        if (tensor.name == name) return &tensor;
    }
    return nullptr;
}

Container open(const std::filesystem::path& path) {
    Container file;
    try {
        file = open_one(path);
    } catch (const InputError&) {
        for (const char* suffix : {"", ".part00"}) {
            const std::string piece = path.string() + suffix;
            if (std::error_code absent; std::filesystem::exists(piece, absent)) refuse_raw_piece(piece);
        }
        throw;
    }
    if (file.metadata.integer(shard_count_key).value_or(1) > 1) return join_shards(file);
    return file;
}

Container open_one(const std::filesystem::path& path) {
    const auto file = std::make_shared<WatchedFile>(path);
    if (file->size() == 0) refuse("{} is empty", file->name());
    const std::span<const std::byte> mapping = file->map();
    ParsedHeader header = parse_mapped(*file, mapping);
    const bool resident = file->lies_in_memory();
    for (size_t i = 0; i < header.tensors.size(); ++i) {
        Tensor& tensor = header.tensors[i];
        tensor.resident = resident;
        tensor.file = file.get();
        tensor.mapped = mapping.data() + header.offsets[i];
        tensor.read = file_reader(tensor, file, header.offsets[i]);
    }
    return {std::move(header.metadata), std::move(header.tensors), file, {path}};
}

}  // namespace tandem::gguf
