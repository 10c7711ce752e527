#include "models/deepseek4/codebooks.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/links.h"
#include "base/watched_file.h"
#include "formats/quant/dequantise.h"

namespace tandem::models::deepseek4 {
namespace {

using gguf::Tensor;
using gguf::TensorType;

constexpr uint64_t max_table_bytes = uint64_t{64} << 20;
constexpr uint32_t codebooks_per_matrix = 2, most_slices = 4096;

enum class TableKind { Down, Experts, Attention };

// A table is its magic, a count, a reserved word and the entries. An entry names its tensor by a layer and the number
// of one of `roles`.
struct CodebookTable {
    TableKind kind;
    const char* name;
    std::string_view magic;
    std::vector<std::string_view> roles;

    [[nodiscard]] std::string key() const { return fmt::format("deepseek4.{}.sidecar", name); }
    [[nodiscard]] std::string tensor_name(uint32_t layer, size_t role) const {
        return fmt::format("blk.{}.{}.weight", layer, roles[role]);
    }
    [[nodiscard]] bool takes(TensorType type) const {
        if (kind == TableKind::Attention) return gguf::codebook_levels(type) > 0;
        return type == (kind == TableKind::Down ? TensorType::ROCMFP3_MIX : TensorType::ROCMFP2_MIX);
    }
    // The layer and role of a tensor that belongs in this table.
    [[nodiscard]] std::optional<std::pair<uint32_t, uint32_t>> place_of(const Tensor& tensor) const {
        if (!takes(tensor.type) || !tensor.name.starts_with("blk.")) return std::nullopt;
        const auto layer = uint32_t(std::strtoul(&tensor.name[4], nullptr, 10));
        for (uint32_t role = 0; role < roles.size(); ++role)
            if (tensor.name == tensor_name(layer, role)) return std::pair(layer, role);
        return std::nullopt;
    }
};

std::vector<CodebookTable> codebook_tables() {
    using namespace std::string_view_literals;
    return {{TableKind::Down, "p4mix", "P4MIXv1\0"sv, {"ffn_down_exps"}},
            {TableKind::Experts, "gumix", "GUMIXs1\0"sv, {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}},
            {TableKind::Attention,
             "dmix",
             "DMIXs1\0\0"sv,
             {"attn_q_a", "attn_q_b", "attn_kv", "attn_output_a", "attn_output_b"}}};
}

// No count in a table sizes anything before it has been compared with a tensor's shape.
class TableReader {
public:
    TableReader(const CodebookTable& table, std::string_view bytes, gguf::Container& model)
        : table_(table), rest_(bytes), model_(model) {}

    void read() {
        if (const std::string_view magic = take(table_.magic.size()); magic != table_.magic)
            refuse("it begins with '{}', not {}", printable(magic.substr(0, magic.find('\0'))), table_.magic.data());
        const uint32_t entries = word();
        word();
        for (uint32_t i = 0; i < entries; ++i) table_.kind == TableKind::Attention ? read_matrix() : read_experts();
        if (!rest_.empty()) refuse("it has {} bytes after its {} entries", rest_.size(), entries);
    }

private:
    std::string_view take(uint64_t bytes) {
        if (bytes > rest_.size()) refuse("it is cut short");
        const std::string_view taken = rest_.substr(0, bytes);
        rest_.remove_prefix(bytes);
        return taken;
    }
    uint32_t word() {
        uint32_t value = 0;
        std::memcpy(&value, take(sizeof value).data(), sizeof value);
        return value;
    }

    Tensor& next_tensor() {
        const uint32_t layer = word(), role = table_.kind == TableKind::Down ? 0 : word();
        if (role >= table_.roles.size()) refuse("an entry of layer {} names the unknown matrix {}", layer, role);
        const std::string name = table_.tensor_name(layer, role);
        const auto tensor = std::ranges::find(model_.tensors, name, &Tensor::name);
        if (tensor == model_.tensors.end()) refuse("it has an entry for {}, which the model lacks", name);
        if (!table_.takes(tensor->type))
            refuse("it has an entry for {}, whose type is {}", name, gguf::size_of(tensor->type).name);
        if (!tensor->codebooks.empty()) refuse("it has two entries for {}", name);
        return *tensor;
    }

    void check_book_sizes(const Tensor& tensor) {
        const uint32_t codebooks = word(), levels = word(), wanted = gguf::codebook_levels(tensor.type);
        if (codebooks != codebooks_per_matrix || levels != wanted)
            refuse("it gives {} {} codebooks of {} levels, not 2 of {}", tensor.name, codebooks, levels, wanted);
    }

    void read_books(Tensor& tensor, std::string_view modes) {
        const size_t bytes = gguf::codebook_levels(tensor.type) * sizeof(uint16_t);
        for (const char mode : modes) {
            if (mode != 0 && mode != 1) refuse("it gives {} the unknown mode {}", tensor.name, uint8_t(mode));
            gguf::Codebooks& codebooks = tensor.codebooks.emplace_back();
            codebooks.learned = mode == 1;
            for (auto& levels : codebooks.levels) {
                std::memcpy(levels, take(bytes).data(), bytes);
                if (codebooks.learned && std::ranges::any_of(levels, [](uint16_t x) { return (x & 0x7f80) == 0x7f80; }))
                    refuse("it gives {} a level that is not finite", tensor.name);
            }
        }
    }

    void read_experts() {
        Tensor& tensor = next_tensor();
        const uint64_t experts = word(), outputs = word(), inputs = word();
        if (const std::vector dims{inputs, outputs, experts}; dims != tensor.dims)
            refuse("it gives {} the shape {}, not {}", tensor.name, gguf::format_shape(dims),
                   gguf::format_shape(tensor.dims));
        check_book_sizes(tensor);
        const std::string_view modes = take(experts);
        if (table_.kind == TableKind::Down && take(experts).find_first_not_of('\0') != std::string_view::npos)
            refuse("it rotates {}, which is not supported", tensor.name);
        read_books(tensor, modes);
    }

    void read_matrix() {
        Tensor& tensor = next_tensor();
        const uint32_t type = word(), slices = word();
        const uint64_t rows = tensor.bytes / gguf::row_bytes(tensor.type, tensor.dims[0]);
        if (type != uint32_t(tensor.type))
            refuse("it gives {} the type {}, not {}", tensor.name, type, uint32_t(tensor.type));
        if (slices == 0 || slices > most_slices || rows % slices != 0)
            refuse("it cuts the {} rows of {} into {} slices", rows, tensor.name, slices);
        check_book_sizes(tensor);
        read_books(tensor, take(4).substr(0, 1));
    }

    const CodebookTable& table_;
    std::string_view rest_;
    gguf::Container& model_;
};

// The file may lie beside any shard, or what it links to. If there is none, this returns where it belongs.
std::filesystem::path side_file_of(const CodebookTable& table, const gguf::Container& model) {
    const std::string suffix = fmt::format(".{}.bin", table.name);
    std::error_code absent;
    for (const std::filesystem::path& shard : model.files)
        for (const std::filesystem::path& name : names_along_links(shard))
            if (std::filesystem::exists(name.string() + suffix, absent)) return name.string() + suffix;
    return (model.files.empty() ? "MODEL" : model.files.front().string()) + suffix;
}

std::string read_side_file(const std::filesystem::path& path) {
    const WatchedFile file(path);
    if (file.size() > max_table_bytes) refuse("{} is larger than {}", file.name(), format_bytes(max_table_bytes));
    std::string bytes(file.size(), '\0');
    file.read_at(0, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

void attach_table(const CodebookTable& table, gguf::Container& model) {
    const auto lacking = [&] {
        return std::ranges::find_if(model.tensors, [&](const Tensor& tensor) {
            return tensor.codebooks.empty() && table.place_of(tensor).has_value();
        });
    };
    const auto first = lacking();
    if (first == model.tensors.end()) return;
    const gguf::Value* embedded = model.metadata.find(table.key());
    const std::filesystem::path beside = side_file_of(table, model);
    if (std::error_code absent;
        embedded == nullptr && (model.files.empty() || !std::filesystem::exists(beside, absent)))
        refuse(
            "the tensor {} needs codebooks, but the model has no key {} and there is no file {}; download that file "
            "from the model's publisher and put it there",
            first->name, table.key(), display_name(beside));

    try {
        std::string from_file;
        if (embedded == nullptr) {
            from_file = read_side_file(beside);
            model.side_files.push_back(beside);
        } else if (gguf::element_bytes(embedded->type) != 1 || !embedded->is_array) {
            refuse("it is {}, not an array of bytes", embedded->type_name());
        }
        TableReader(table, embedded != nullptr ? embedded->encoded : from_file, model).read();
        if (const auto left = lacking(); left != model.tensors.end()) refuse("it has no entry for {}", left->name);
    } catch (const InputError& error) {
        refuse("the codebook table {} does not suit the model: {}",
               embedded != nullptr ? table.key() : display_name(beside), error.what());
    }
}

void append_entry(std::string& out, TableKind kind, const Tensor& tensor, uint32_t layer, uint32_t role) {
    const auto words = [&](std::initializer_list<uint64_t> values) {
        for (const uint64_t value : values) gguf::append(out, uint32_t(value));
    };
    const uint64_t levels = gguf::codebook_levels(tensor.type);
    kind == TableKind::Down ? words({layer}) : words({layer, role});
    kind == TableKind::Attention ? words({uint64_t(tensor.type), 1})
                                 : words({tensor.dims.at(2), tensor.dims[1], tensor.dims[0]});
    words({codebooks_per_matrix, levels});
    for (const gguf::Codebooks& codebooks : tensor.codebooks) out += char(codebooks.learned);
    out.append(kind == TableKind::Attention ? 3 : kind == TableKind::Down ? tensor.codebooks.size() : 0, '\0');
    for (const gguf::Codebooks& codebooks : tensor.codebooks)
        for (const auto& codebook : codebooks.levels)
            out.append(reinterpret_cast<const char*>(codebook), levels * sizeof codebook[0]);
}

}  // namespace

void attach_codebooks(gguf::Container& model) {
    for (const CodebookTable& table : codebook_tables()) attach_table(table, model);
}

void embed_codebooks(gguf::Container& model) {
    for (const CodebookTable& table : codebook_tables()) {
        std::string entries, bytes(table.magic);
        uint32_t count = 0;
        for (const Tensor& tensor : model.tensors) {
            const auto place = table.place_of(tensor);
            if (!place) continue;
            append_entry(entries, table.kind, tensor, place->first, place->second);
            ++count;
        }
        if (count == 0) continue;
        for (const uint32_t word : {count, 0U}) gguf::append(bytes, word);
        bytes += entries;
        model.metadata.set(table.key(), gguf::Value{gguf::ValueType::U8, true, bytes.size(), bytes});
    }
}

}  // namespace tandem::models::deepseek4
