// A safetensors file, and the JSON files of a checkpoint through its whole conversion.
#include "base/error.h"
#include "base/json_file.h"
#include "base/json_writer.h"
#include "formats/conversion/conversion.h"
#include "formats/gguf/header.h"
#include "formats/safetensors/checkpoint.h"
#include "formats/safetensors/file.h"
#include "fuzz/targets.h"
#include "models/names.h"
#include "support/files.h"

namespace tandem::fuzz {
namespace {

// Returns an F32 file with the tensors that a recipe reads.
std::string weights_for(const std::vector<conversion::TensorRecipe>& tensors) {
    std::map<std::string, std::vector<uint64_t>> sources;
    for (const conversion::TensorRecipe& tensor : tensors) sources[tensor.source] = tensor.source_dims;
    JsonObject header;
    uint64_t end = 0;
    for (const auto& [name, dims] : sources) {
        const uint64_t start = std::exchange(end, end + gguf::tensor_bytes(name, gguf::TensorType::F32, dims));
        header.add(name, JsonObject()
                             .add("dtype", "F32")
                             .add("shape", std::vector(dims.rbegin(), dims.rend()))
                             .add("data_offsets", std::vector{start, end}));
    }
    std::string file;
    gguf::append(file, header.text());
    return file.append(end, '<');
}

uint64_t read_all(const std::vector<gguf::Tensor>& tensors) {
    uint64_t total = 0;
    for (const gguf::Tensor& tensor : tensors) {
        std::vector<std::byte> bytes(tensor.bytes);
        tensor.read(0, bytes);
        total += tensor.bytes;
    }
    return total;
}

bool run_safetensors(std::string_view input) {
    static const test::TemporaryFolder folder;
    test::write_file(folder / "m", input);
    std::vector<gguf::Tensor> tensors;
    if (!accepts([&] { tensors = safetensors::open(folder / "m"); })) return false;
    require(8 + gguf::load<uint64_t>(input.data()) + read_all(tensors) == input.size(), "the tensors fill the file");
    return true;
}

std::vector<std::string> safetensors_seeds() {
    std::string halves;
    gguf::append(halves, R"({"__metadata__":{"format":"pt"},"b":{"dtype":"F16","shape":[1],"data_offsets":[4,6]},)"
                         R"("a":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]}}  )");
    return {halves + "012345", weights_for({{"", "a", {}, {2, 3, 1}}, {"", "b", {}, {4}}})};
}

constexpr std::string_view seed_config =
    R"({"model_type":"granitemoe","hidden_size":32,"intermediate_size":32,"num_hidden_layers":1,"vocab_size":6,)"
    R"("num_attention_heads":2,"num_key_value_heads":1,"num_local_experts":2,"num_experts_per_tok":1,)"
    R"("max_position_embeddings":64,"tie_word_embeddings":true,"logits_scaling":6.0,"rope_scaling":null})";

// An input is the four JSON files, separated by form feeds. The weights are always those of the seed.
bool run_checkpoint(std::string_view input) {
    using namespace safetensors;
    static const test::TemporaryFolder folder;
    if (!std::filesystem::exists(folder / weights_file)) {
        test::write_file(folder / config_file, seed_config);
        read_json_object(folder / config_file, max_text_file_bytes, [](const JsonField& config) {
            test::write_file(folder / weights_file, weights_for(models::recipe_for(config).tensors));
        });
    }
    for (const char* name : {config_file, tokenizer_file, tokenizer_config_file, index_file}) {
        const std::string_view text = input.substr(0, input.find('\f'));
        test::write_file(folder / name, text);
        input.remove_prefix(std::min(text.size() + 1, input.size()));
    }
    gguf::Container model;
    const auto convert = [&] {
        model = conversion::Conversion(folder / "", models::recipe_for).container("fuzz", gguf::TensorType::Q8_0);
    };
    if (!accepts(convert)) return false;
    read_all(model.tensors);
    gguf::FileLayout layout = gguf::lay_out(model);
    layout.header.resize(layout.file_bytes);
    const gguf::ParsedHeader written = gguf::parse_header(layout.header);
    require(written.metadata.strings("tokenizer.ggml.tokens")->size() == model.find("token_embd.weight")->dims[1],
            "the GGUF reads back, with a token for each row of the embedding");
    return true;
}

std::vector<std::string> checkpoint_seeds() {
    constexpr std::string_view byte_level = R"({"type":"ByteLevel","add_prefix_space":false})";
    const auto seed = [](std::string_view pre_tokenizer, std::string_view merge, std::string_view settings) {
        return fmt::format(
            "{}\f"
            R"({{"added_tokens":[{{"id":4,"content":"<|e|>","special":true}}],"pre_tokenizer":{},)"
            R"("model":{{"type":"BPE","vocab":{{"a":0,"b":1,"ab":2}},"merges":[{}]}}}})"
            "\f{}\f"
            R"({{"weight_map":{{"a":"model.safetensors"}}}})",
            seed_config, pre_tokenizer, merge, settings);
    };
    const std::string sequence = fmt::format(
        R"({{"type":"Sequence","pretokenizers":[{{"type":"Digits","individual_digits":true}},{}]}})", byte_level);
    return {seed(byte_level, R"(["a","b"])", R"({"eos_token":"<|e|>","add_bos_token":false,"chat_template":"t"})"),
            seed(sequence, R"("a b")",
                 R"({"bos_token":{"content":"a"},"chat_template":[{"name":"default","template":"t"}]})")};
}

}  // namespace

const Target safetensors_reader{"safetensors", run_safetensors, safetensors_seeds};
const Target checkpoint_conversion{"checkpoint", run_checkpoint, checkpoint_seeds};

}  // namespace tandem::fuzz
