// Each bad input gives one line that names the cause and exit status 2, before any weights are loaded.
#include <algorithm>
#include <functional>

#include "cli/program.h"
#include "formats/gguf/writer.h"
#include "models/synthetic/synthetic.h"

namespace tandem::test {
namespace {

class BadModel : public testing::Test {
protected:
    void write_model(const std::function<void(gguf::Container&)>& change = [](gguf::Container&) {}) const {
        gguf::Container model = models::make_synthetic({.layers = 1, .expert_count = 6});
        change(model);
        gguf::write(model, path_);
    }

    void change_bytes(const std::function<void(std::string&)>& change) const {
        write_model();
        std::string bytes = read_file(path_);
        change(bytes);
        write_file(path_, bytes);
    }

    void expect_refusal(const std::string& cause) const {
        EXPECT_TRUE(refused(run_tandem({"run", path_, "-p", "Hello"}), cause));
        EXPECT_TRUE(refused(run_tandem({"logits", path_, "--tokens", "-", "--out", folder_ / "out"}, "0"), cause));
        EXPECT_TRUE(refused(run_tandem({"bench", path_}), cause));
        EXPECT_TRUE(refused(run_tandem({"inspect", path_}), cause));
    }

    TemporaryFolder folder_;
    std::string path_ = folder_ / "model.gguf";
};

auto find_tensor(gguf::Container& model, const std::string& name) {
    return std::ranges::find(model.tensors, name, &gguf::Tensor::name);
}

TEST_F(BadModel, Absent) { expect_refusal("No such file"); }

TEST_F(BadModel, Truncated) {
    change_bytes([](std::string& bytes) { bytes.resize(bytes.size() / 2); });
    expect_refusal("truncated");
    change_bytes([](std::string& bytes) { bytes.resize(300); });
    expect_refusal("truncated");
}

TEST_F(BadModel, Corrupt) {
    change_bytes([](std::string& bytes) { bytes.replace(0, 4, "JUNK"); });
    expect_refusal("not a GGUF");
}

TEST_F(BadModel, GitLfsPointer) {
    write_file(path_, "version https://git-lfs.github.com/spec/v1\noid sha256:" + std::string(64, '0') + "\nsize 9\n");
    expect_refusal("Git LFS");
}

TEST_F(BadModel, AbsurdCount) {
    change_bytes([](std::string& bytes) { bytes.replace(8, 8, std::string(7, '\0') + '\x10'); });
    expect_refusal("1152921504606846976");
    write_model([](gguf::Container& model) { model.metadata.set("deepseek4.block_count", 4'000'000'000U); });
    expect_refusal("block_count");
}

TEST_F(BadModel, MissingTensor) {
    write_model([](gguf::Container& model) { model.tensors.erase(find_tensor(model, "blk.0.attn_q_b.weight")); });
    expect_refusal("blk.0.attn_q_b.weight");
}

TEST_F(BadModel, MisshapenTensor) {
    write_model(
        [](gguf::Container& model) { std::ranges::reverse(find_tensor(model, "blk.0.attn_q_b.weight")->dims); });
    expect_refusal("blk.0.attn_q_b.weight");
}

TEST_F(BadModel, UnknownType) {
    change_bytes([](std::string& bytes) {
        const std::string name = "token_embd.weight";
        bytes[bytes.find(name) + name.size() + sizeof(uint32_t) + 2 * sizeof(uint64_t)] = 99;
    });
    expect_refusal("99");
}

TEST_F(BadModel, OtherArchitecture) {
    write_model([](gguf::Container& model) { model.metadata.set("general.architecture", "llama"); });
    expect_refusal("llama");
}

TEST_F(BadModel, ItsTextCannotDriveTheTerminal) {
    write_model([](gguf::Container& model) { model.metadata.set("general.name", "a\x1b[2J\n\xc2\x9bz"); });
    const std::string shown = R"(a\x1b[2J\x0a\xc2\x9bz)";
    EXPECT_TRUE(has(run_tandem({"inspect", path_}).out, shown));
    EXPECT_TRUE(has(run_tandem({"run", path_, "--device", "cpu", "-p", "Hi", "--max-tokens", "1"}).err, shown));
}

TEST_F(BadModel, IsNotOverwrittenByItsLogits) {
    write_model();
    EXPECT_TRUE(refused(run_tandem({"logits", path_, "--tokens", "-", "--out", path_}, "0"), "--out"));
}

TEST(BadInput, Tokens) {
    const TemporaryFolder folder;
    write_file(folder / "out", "earlier");
    const Words logits{"logits", "synthetic:tiny", "--device", "cpu", "--tokens", "-", "--out", folder / "out"};
    EXPECT_TRUE(refused(run_tandem(logits, "0 384"), "token id 384 at position 1 is out of range"));
    EXPECT_TRUE(refused(run_tandem(logits, "0 -1"), "token id -1"));
    EXPECT_TRUE(refused(run_tandem(logits, "0\n1.5"), "line 2: '1.5'"));
    EXPECT_TRUE(refused(run_tandem(logits, "99999999999999999999"), "not a token id"));
    EXPECT_TRUE(refused(run_tandem(logits, " \n"), "no token ids"));
    EXPECT_TRUE(refused(run_tandem(logits, {"\xff\xfe\n\0x\0", 6}), "line 2: 'x'"));
    EXPECT_TRUE(refused(run_tandem(logits + Words{"--max-ctx", "2"}, "0 1 2"), "raise --max-ctx"));
    EXPECT_TRUE(refused(run_tandem(logits + Words{"--rows", "65"}, "0"), "--rows"));
    EXPECT_TRUE(refused(run_tandem(logits + Words{"--rows", "2", "--prefill", "exact"}, "0"), "excludes"));
    EXPECT_TRUE(refused(run_tandem(logits + Words{"--out", folder / "absent/out"}, "0"), "cannot write"));
    EXPECT_EQ(read_file(folder / "out"), "earlier");
}

TEST(BadInput, Options) {
    const TemporaryFolder folder;
    const std::vector<std::pair<Words, std::string>> cases{
        {{"--max-ctx", "5"}, "but the context is 5"},
        {{"--max-ctx", "2048K"}, "beyond the model's context"},
        {{"--device-memory", "1.5MiB"}, "1.5 MiB is allowed; raise --device-memory"},
        {{"--device-memory", "2 MB"}, "1.9 MiB is allowed"},
        {{"--device-memory", "lots"}, "a size such as"},
        {{"--device", "tpu"}, "unknown device 'tpu'"},
        {{"--device", "cuda:99"}, "not available"},
        {{"--device", "cuda", "--reference"}, "runs on the CPU"},
        {{"--no-cache-rounding"}, "needs --reference"},
        {{"--prefill", "quick"}, "exact, sparse or dense"},
        {{"--chunk", "0"}, "--chunk"},
        {{"--threads", "0"}, "--threads"},
        {{"--max-tokens", "1e3"}, "whole number"},
        {{"--seed", "-1"}, "--seed"},
        {{"--temperature", "nan"}, "--temperature"},
        {{"--top-p", "1.5"}, "--top-p"},
        {{"--effort", "some"}, "some"},
        {{"--raw", "--system", "x"}, "excludes"},
        {{"--turbo"}, "--turbo"},
        {{"--draft", "absent.gguf"}, "cannot open absent.gguf"},
        {{"--draft", "mini"}, "the drafter does not suit this model"},
        {{"--draft-width", "7"}, "from 2 to 6"},
        {{"--stop", ""}, "cannot be empty"},
    };
    for (const auto& [options, cause] : cases)
        EXPECT_TRUE(
            refused(run_tandem(Words{"run", "synthetic:tiny", "--device", "cpu", "-p", "Hello"} + options), cause))
            << options.front();
    EXPECT_TRUE(refused(run_tandem({"run", "synthetic:tiny", "-f", folder / "absent"}), "No such file"));
    EXPECT_TRUE(refused(run_tandem({"run", "synthetic:tiny", "-f", folder / "."}), "directory"));
}

TEST(BadInput, Usage) {
    EXPECT_TRUE(refused(run_tandem({}), "name a command"));
    EXPECT_TRUE(refused(run_tandem({"walk"}), "walk"));
    EXPECT_TRUE(refused(run_tandem({"run"}), "MODEL"));
    EXPECT_TRUE(refused(run_tandem({"run", "synthetic:huge"}), "choose tiny, slice, full, v41-tiny"));
    EXPECT_TRUE(refused(run_tandem({"bench", "synthetic:tiny", "--context", "64", "--max-ctx", "64"}), "--max-ctx"));
    EXPECT_TRUE(refused(run_tandem({"bench", "synthetic:tiny", "--context", "1024K"}), "the model's is 1048576"));
    EXPECT_TRUE(refused(run_tandem({"bench", "synthetic:tiny", "--context", "64,"}), "--context"));
    EXPECT_TRUE(refused(run_tandem({"bench", "synthetic:tiny", "--rows", "1,65"}), "--rows"));
    EXPECT_TRUE(refused(run_tandem({"synth", "--preset", "tiny"}), "--out"));
    EXPECT_TRUE(refused(run_tandem({"synth", "--preset", "tiny", "--list", "--experts", "q3"}), "q2 or q4"));
    EXPECT_TRUE(refused(run_tandem({"tokenize", "synthetic:tiny", "--jsonl"}, "{"), "line 1"));
    EXPECT_TRUE(refused(run_tandem({"render", "synthetic:tiny", "-"}, "{}"), "messages"));
}

}  // namespace
}  // namespace tandem::test
