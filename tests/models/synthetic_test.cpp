#include "models/synthetic/synthetic.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <openssl/sha.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>

#include "base/file.h"
#include "formats/gguf/header.h"
#include "formats/gguf/writer.h"
#include "formats/quant/dequantise.h"
#include "formats/quant/types.h"
#include "models/deepseek4/tensors.h"
#include "models/synthetic_args.h"
#include "support/files.h"
#include "support/refusal.h"

namespace tandem::models {
namespace {

using test::refusal;
using testing::HasSubstr;

std::string read_range(const gguf::Tensor& tensor, uint64_t offset, uint64_t size) {
    std::string bytes(size, '?');
    tensor.read(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

std::string sha256_of_file_for(const std::string& args) {
    const test::TemporaryFolder folder;
    const uint64_t size = gguf::write(make_synthetic(test::synthetic_options(args)), folder / "model.gguf");
    const Mapping mapping(File(folder / "model.gguf", O_RDONLY), size, PROT_READ);
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    SHA256(reinterpret_cast<const unsigned char*>(mapping.bytes().data()), size, digest.data());
    std::string hex;
    for (const unsigned char byte : digest) hex += fmt::format("{:02x}", byte);
    return hex;
}

// A golden file starts with a line of JSON that gives its model's options and sum.
void expect_the_model_of_golden_case(const std::string& name) {
    std::string manifest;
    std::getline(std::ifstream(test::shared_folder() / "cases/logits" / (name + ".golden")), manifest);
    const auto field = [&](const std::string& opening) {
        const std::string rest = manifest.substr(manifest.find(opening) + opening.size());
        return rest.substr(0, rest.find('"'));
    };
    EXPECT_EQ(sha256_of_file_for(field(R"("args":")")), field(R"("sha256":")")) << name;
}

TEST(Synthetic, BytesArePinned) {
    EXPECT_EQ(sha256_of_file_for("--preset tiny --layers 4 --expert-count 8 --seed 7"),
              "ec99e6cf4ed6125d8e02fe96656da338a31b0a09d3eb249189caae6bab099f02");
    EXPECT_EQ(sha256_of_file_for("--preset tiny --layers 2 --expert-count 6 --experts q4 --top-k 3 --seed 8"),
              "8e04cbc68555cfea58f260df97497a8c6d926b8b7125687003209ccc4be7315f");
}

TEST(LargeSynthetic, BytesArePinnedAtTheRealVocabulary) {
    EXPECT_EQ(sha256_of_file_for("--preset full --layers 1 --expert-count 6"),
              "da37d02a0e1948b79dfc7182668b0e39ac746f0f2d82b4fe58cee3efcaed61ca");
}

TEST(GoldenSynthetic, BytesAreThoseOfTheCases) {
    SKIP_WITHOUT_SHARED();
    for (const char* name : {"tiny", "tiny-q4"}) expect_the_model_of_golden_case(name);
}

TEST(LargeSynthetic, BytesAreThoseOfTheCases) {
    SKIP_WITHOUT_SHARED();
    for (const char* name : {"tiny-deep", "slice", "slice-long"}) expect_the_model_of_golden_case(name);
}

TEST(Synthetic, FullHasTheTensorsOfTheRealFile) {
    const gguf::Container model = open_model("synthetic:full");
    std::map<std::string, int> counts;
    for (const gguf::Tensor& tensor : model.tensors) ++counts[size_of(tensor.type).name];
    const std::map<std::string, int> expected = {{"F32", 492},    {"F16", 359}, {"Q8_0", 345},
                                                 {"IQ2_XXS", 86}, {"Q2_K", 43}, {"I32", 3}};
    EXPECT_EQ(counts, expected);
    EXPECT_NEAR(static_cast<double>(gguf::lay_out(model).file_bytes) / 0x1p30, 80.76, 0.01);
}

TEST(Synthetic, MixesHaveTheExpertsAndSizesOfThePublishedFiles) {
    const auto expect = [](const char* types, const std::map<std::string, int>& experts, double gigabytes) {
        const gguf::Container model = open_model(std::string("synthetic:full:") + types);
        std::map<std::string, int> counts;
        for (const gguf::Tensor& tensor : model.tensors)
            if (tensor.dims.size() == 3) ++counts[size_of(tensor.type).name];
        EXPECT_EQ(counts, experts);
        EXPECT_NEAR(static_cast<double>(gguf::lay_out(model).file_bytes) / 1e9, gigabytes, 0.5) << types;
    };
    expect("rocmfp2-strix", {{"Q2_0_ROCMFP2", 86}, {"Q3_0_ROCMFPX", 43}}, 102.3);
    expect("mix-strix", {{"Q2_1_ROCMFP2_MIX", 101}, {"Q3_1_ROCMFP3_MIX", 28}}, 98.3);
    expect("MXFP4", {{"MXFP4", 129}}, 156);
    expect("UD-IQ3_XXS", {{"IQ2_XS", 50}, {"IQ3_S", 2}, {"IQ3_XXS", 75}, {"MXFP4", 2}}, 104.2);
}

TEST(Synthetic, WeightsOfEachTypeHaveTheSpreadOfTheOthers) {
    const auto moments = [](const std::string& types, const char* name) {
        gguf::Tensor tensor = *make_synthetic({.layers = 1, .types = types}).find(name);
        constexpr uint64_t kept = 1 << 15;  // of the first matrix
        tensor.bytes = gguf::row_bytes(tensor.type, kept);
        tensor.codebooks.resize(std::min<size_t>(tensor.codebooks.size(), 1));
        double sum = 0, squares = 0;
        for (const double weight : quant::dequantise(tensor)) {
            sum += weight;
            squares += weight * weight;
        }
        return std::pair(sum / double(kept), std::sqrt(squares / double(kept)));
    };
    for (const char* name : {"blk.0.attn_kv.weight", "blk.0.ffn_down_exps.weight"}) {
        const double sigma = moments("q2", name).second;
        for (const gguf::TensorType type : quant::AllTypes::ids) {
            const auto [mean, spread] = moments(std::string("all-") + size_of(type).name, name);
            EXPECT_NEAR(mean / sigma, 0, 0.05) << size_of(type).name << " in " << name;
            EXPECT_NEAR(spread / sigma, 1, 0.15) << size_of(type).name << " in " << name;
        }
    }
}

TEST(Synthetic, AnyRangeMatchesTheWholeTensor) {
    for (const char* types : {"q2", "q4", "mix-strix"}) {
        for (const gguf::Tensor& tensor : make_synthetic({.layers = 1, .types = types}).tensors) {
            const std::string whole = read_range(tensor, 0, tensor.bytes);
            std::string pieces;
            for (uint64_t size = 0; pieces.size() < whole.size(); size = (size + 1) % 1301) {
                pieces += read_range(tensor, pieces.size(), std::min(size, whole.size() - pieces.size()));
            }
            EXPECT_TRUE(pieces == whole) << tensor.name;
            EXPECT_THROW(read_range(tensor, tensor.bytes, 1), RunError);
        }
    }
}

TEST(Synthetic, OpensByNameOrByPath) {
    const test::TemporaryFolder folder;
    const gguf::Container made = open_model("synthetic:tiny");
    gguf::write(made, folder / "tiny.gguf");
    const gguf::Container opened = open_model((folder / "tiny.gguf").string());
    EXPECT_TRUE(opened.metadata.entries() == made.metadata.entries());
    EXPECT_EQ(made.tensors.back().mapped, nullptr);
    EXPECT_NE(opened.tensors.back().mapped, nullptr);
}

TEST(Synthetic, TakesATokenizerFromAnotherFile) {
    const test::TemporaryFolder folder;
    const SyntheticOptions options = {.tokenizer = folder / "tokenizer.gguf"};
    const auto refusal_of = [&](const gguf::Container& source) {
        gguf::write(source, folder / "tokenizer.gguf");
        return refusal([&] { make_synthetic(options); });
    };
    gguf::Container source;
    source.metadata.set("general.name", "the lender");
    EXPECT_THAT(refusal_of(source), HasSubstr("holds no tokenizer"));
    source.metadata.set("tokenizer.ggml.tokens", std::vector<std::string>{"a", "<end>", "b"});
    EXPECT_THAT(refusal_of(source), HasSubstr("3 tokens but 0 token types"));
    source.metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{1, 3, 1});
    ASSERT_EQ(refusal_of(source), "");

    const gguf::Container model = make_synthetic(options);
    EXPECT_EQ(model.metadata.strings("tokenizer.ggml.tokens"), source.metadata.strings("tokenizer.ggml.tokens"));
    EXPECT_FALSE(model.metadata.contains("tokenizer.ggml.merges"));
    const deepseek4::Config config = deepseek4::read_config(model);
    EXPECT_THAT(config.name, HasSubstr("Synthetic"));
    EXPECT_EQ(config.vocabulary, 3);
    const gguf::Tensor& head = *find_tensors(model, config).output.tensor;
    const uint64_t row = head.bytes / 3;
    for (const uint64_t token : {0, 1, 2}) {
        EXPECT_EQ(read_range(head, token * row, row) == std::string(row, '\0'), token == 1) << "token " << token;
    }
}

TEST(Synthetic, RefusesBadOptions) {
    EXPECT_EQ(refusal([] { open_model("synthetic:huge"); }),
              "there is no synthetic model 'huge'; choose tiny, slice, full, v41-tiny, v41-slice, v41-full, granite, "
              "granite-3b, granite-tiny or "
              "granite-tiny-128");
    EXPECT_THAT(refusal([] { open_model("synthetic:tiny:all-i32"); }), HasSubstr("no synthetic types 'all-i32'"));
    EXPECT_THAT(refusal([] { make_synthetic({.layers = 0}); }), HasSubstr("layer count must be from 1 to 256, not 0"));
    EXPECT_THAT(refusal([] { make_synthetic({.expert_count = 5}); }), HasSubstr("expert count must be from 6"));
    EXPECT_THAT(refusal([] { make_synthetic({.top_k = 65537}); }), HasSubstr("top-k must be from 1 to 65536"));
}

}  // namespace
}  // namespace tandem::models
