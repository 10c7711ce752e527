// Each command, as a user runs it.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <sstream>

#include "cli/program.h"

namespace tandem::test {
namespace {

using nlohmann::json;

std::string output_of(const Words& words, const std::string& input = "") {
    const Finished run = run_tandem(words, input);
    EXPECT_EQ(run.status, 0) << run.err;
    return run.out;
}

class Commands : public testing::TestWithParam<const char*> {
protected:
    void SetUp() override {
        if (GetParam() != std::string("cuda")) return;
        static const Finished devices = run_tandem({"devices"});
        if (!has(devices.out, "cuda:0")) GTEST_SKIP() << "needs a GPU; " << devices.err;
    }
    static Words on_tiny(const std::string& command) { return {command, "synthetic:tiny", "--device", GetParam()}; }

    TemporaryFolder folder_;
};

TEST_P(Commands, RunStreamsWhatJsonReports) {
    const Words words = on_tiny("run") + Words{"-p", "Hello", "--max-tokens", "12", "--seed", "7", "--ignore-eos"};
    const Finished streamed = run_tandem(words);
    ASSERT_EQ(streamed.status, 0) << streamed.err;
    EXPECT_TRUE(has(streamed.err, "its text is noise"));
    EXPECT_TRUE(has(streamed.err, "answer 12 tokens"));
    EXPECT_FALSE(has(streamed.err, "\x1b")) << "a log has no progress bar";

    const json answer = json::parse(output_of(words + Words{"--json"}));
    EXPECT_EQ(answer["text"].get<std::string>() + "\n", streamed.out);
    EXPECT_EQ(answer["tokens"].size(), 12U);
    EXPECT_EQ(answer["stop"], "max_tokens");
    EXPECT_EQ(answer["timings"]["prefill_tokens"], answer["prompt_tokens"]);
    EXPECT_GT(answer["timings"]["decode_tok_s"], 0);
}

TEST_P(Commands, LogitsAreTheSameByDecodeAndByExactPrefill) {
    write_file(folder_ / "ids", "0 5 383 17 200 9 9 9 41 77 3\n");
    const auto logits = [&](const Words& how) {
        output_of(on_tiny("logits") + Words{"--tokens", folder_ / "ids", "--out", folder_ / "out"} + how);
        return read_file(folder_ / "out");
    };
    const std::string decoded = logits({});
    EXPECT_EQ(decoded.size(), 11 * 384 * sizeof(float));
    EXPECT_TRUE(logits({"--rows", "4"}) == decoded);
    EXPECT_TRUE(logits({"--ds4-prefill", "exact", "--chunk", "5"}) == decoded);
}

TEST_P(Commands, BenchReportsEachContextAndRowCount) {
    const json report = json::parse(output_of(on_tiny("bench") + Words{"--context", "8,20", "--rows", "1,3", "--steps",
                                                                       "1", "--repeats", "1", "--per-op", "--json"}));
    EXPECT_EQ(report["synthetic"], true);
    EXPECT_GT(report["read_gb_s"], 0);
    ASSERT_EQ(report["results"].size(), 2U);
    const json& result = report["results"][1];
    EXPECT_EQ(result["context"], 20);
    EXPECT_EQ(result["positions"]["1"][0], 20);
    EXPECT_GT(result["prefill_tok_s"], 0);
    EXPECT_NEAR(result["decode_tok_s"].get<double>() * result["step_ms"]["1"].get<double>(), 1000, 0.1);
    EXPECT_EQ(result["distinct_experts"]["1"], 6);
    EXPECT_GT(result["distinct_experts"]["3"], 6);
    EXPECT_EQ(result["hot_route_share"], 1);
    EXPECT_TRUE(has(result["per_op"]["decode"]["3"].dump(), "run_experts"));
    EXPECT_TRUE(has(result["per_op"]["prefill"].dump(), "attend"));
}

INSTANTIATE_TEST_SUITE_P(, Commands, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param == std::string("cpu") ? "Cpu" : "Cuda"; });

const Words run_tiny{"run", "synthetic:tiny", "--target-device", "cpu", "--max-tokens", "4", "--seed", "1"};

json answer_to(const Words& words, const std::string& input = "") {
    return json::parse(output_of(run_tiny + words + Words{"--json"}, input));
}

TEST(Run, TakesThePromptFromAFileOrStandardInput) {
    const TemporaryFolder folder;
    write_file(folder / "prompt", "\xef\xbb\xbfone\ntwo");
    const json typed = answer_to({"-p", "one\ntwo"});
    EXPECT_EQ(answer_to({"-f", folder / "prompt"})["tokens"], typed["tokens"]);
    EXPECT_EQ(answer_to({"-f", "-"}, "one\ntwo")["tokens"], typed["tokens"]);
}

TEST(Run, BuildsThePromptFromItsOptions) {
    EXPECT_EQ(answer_to({"--raw", "-p", "12"})["prompt_tokens"], 3);
    EXPECT_EQ(answer_to({"--raw", "-p", "<｜begin▁of▁sentence｜>12"})["prompt_tokens"], 3);
    EXPECT_EQ(answer_to({"-p", "12"})["prompt_tokens"], 6);
    EXPECT_EQ(answer_to({"-p", "12", "--system", "345"})["prompt_tokens"], 9);
    EXPECT_GT(answer_to({"-p", "<｜User｜>"})["prompt_tokens"], 8) << "a control token's spelling stays text";
}

TEST(Run, KeepsReasoningOutOfStandardOutput) {
    const Finished run = run_tandem(run_tiny + Words{"-p", "Hello", "--effort", "low"});
    EXPECT_EQ(run.out, "");
    EXPECT_TRUE(has(run.err, "[thinking] "));
    EXPECT_NE(answer_to({"-p", "Hello", "--effort", "low"})["reasoning"], "");
}

TEST(Run, StopsBeforeAStringWhateverTheDrafter) {
    const Words words{"run", "synthetic:tiny", "-p", "Hi",     "--seed",
                      "3",   "--max-tokens",   "24", "--json", "--ignore-eos"};
    const std::string whole = json::parse(output_of(words))["text"];
    const size_t at = whole.find_first_of("abcdefghijklmnopqrstuvwxyz", whole.size() / 2);
    ASSERT_NE(at, std::string::npos);
    const json cut = json::parse(output_of(words + Words{"--stop", whole.substr(at, 1), "--stop", "never said",
                                                         "--draft", "synthetic", "--draft-width", "3"}));
    EXPECT_EQ(cut["text"], whole.substr(0, whole.find(whole[at])));
    EXPECT_EQ(cut["stop"], "stop_string");
    EXPECT_TRUE(cut["draft"].contains("offered"));
}

TEST(Run, LogsTheApproximateModes) {
    EXPECT_TRUE(has(run_tandem(run_tiny + Words{"-p", "Hi", "--prefill", "dense"}).err, "departs from the model"));
}

TEST(Run, ChatsOverAPipeAndReusesEarlierTurns) {
    std::istringstream lines(output_of(run_tiny + Words{"--json"}, "12\r\n\n34"));
    json first, second;
    lines >> first >> second;
    EXPECT_EQ(first["prompt_tokens"], 6);
    EXPECT_GT(second["prompt_tokens"], 12);
    EXPECT_GE(second["timings"]["reused_tokens"], 6);
}

TEST(Run, ChatsOnATerminal) {
    TerminalRun chat(
        {"run", "synthetic:tiny", "--device", "cpu", "--max-tokens", "2", "--max-ctx", "20", "--seed", "1"});
    chat.read_until("loading [");
    const auto say = [&](const std::string& keys, const std::string& expected) {
        chat.await_prompt();
        chat.type(keys);
        chat.read_until(expected);
    };
    say("abandoned\x03", "\n");
    say("1299\x7f\x7f\n", "prompt 6 tokens");
    say("12345678901234567890\n", "start again with /new");
    say("/new\n", "\n");
    say("1\\\n2\n", "prompt 7 tokens");
    say("\x04", "\n");
    EXPECT_EQ(chat.wait(), 0);
}

TEST(Run, CtrlCStopsTheAnswerAndNotTheChat) {
    TerminalRun chat({"run", "synthetic:tiny", "--device", "cpu", "--max-tokens", "100000", "--ignore-eos"});
    chat.await_prompt();
    chat.type("Hello\n");
    chat.read_until("100%");
    chat.type("\x03");
    chat.read_until("; interrupted");
    chat.await_prompt();
    chat.type("\x04");
    EXPECT_EQ(chat.wait(), 0);
}

TEST(Run, FailsIfItsOutputIsLost) {
    const Finished run = run_tandem(run_tiny + Words{"-p", "Hello"}, "", "/dev/full");
    EXPECT_EQ(run.status, 1);
    EXPECT_TRUE(has(run.err, "cannot write the output"));
}

const Words logits_of_input{"logits", "synthetic:tiny", "--device", "cpu", "--tokens", "-", "--out"};

TEST(Logits, ReadsTokenFilesAsPeopleSaveThem) {
    const TemporaryFolder folder;
    const auto logits = [&](const std::string& ids) {
        output_of(logits_of_input + Words{folder / "out"}, ids);
        return read_file(folder / "out");
    };
    const std::string plain = logits("0 10 7");
    for (const char* ids : {"[0, 10, 7]\n",
                            "\xef\xbb\xbf"
                            "0\r\n010\r\n\r\n7\r\n",
                            "0;10\t7,"})
        EXPECT_TRUE(logits(ids) == plain) << ids;
}

TEST(Logits, TheReferenceHasItsOwnArithmeticAndCanSkipRounding) {
    const TemporaryFolder folder;
    output_of(logits_of_input + Words{folder / "fast"}, "0 10");
    output_of(logits_of_input + Words{folder / "rounded", "--reference"}, "0 10");
    output_of(logits_of_input + Words{folder / "unrounded", "--reference", "--no-cache-rounding"}, "0 10");
    EXPECT_TRUE(read_file(folder / "fast") != read_file(folder / "rounded"));
    EXPECT_TRUE(read_file(folder / "rounded") != read_file(folder / "unrounded"));
}

TEST(Logits, AFailedRunLeavesTheEarlierOutput) {
    const TemporaryFolder folder;
    std::string ids;
    for (int i = 0; i < 2000; ++i) ids += "7 ";
    write_file(folder / "ids", ids);
    write_file(folder / "out", "earlier");
    TerminalRun run({"logits", "synthetic:tiny", "--reference", "--tokens", folder / "ids", "--out", folder / "out"});
    run.read_until("logits [");
    run.type("\x03");
    run.read_until("interrupted");
    EXPECT_EQ(run.wait(), 1);
    EXPECT_EQ(read_file(folder / "out"), "earlier");
    EXPECT_FALSE(std::filesystem::exists(folder / "out.partial"));

    EXPECT_EQ(run_tandem(logits_of_input + Words{"/dev/full"}, "0 10").status, 1);
}

TEST(Bench, PrintsTextWithoutJson) {
    const std::string text = output_of(
        {"bench", "synthetic:tiny", "--device", "cpu", "--context", "8", "--steps", "1", "--repeats", "1", "--per-op"});
    for (const char* part :
         {"synthetic weights", "context 8: prefill", "% of read", "run_experts", "last chunk, 8 tokens"})
        EXPECT_TRUE(has(text, part));
}

TEST(Synth, WritesTheModelThatItsNameStandsFor) {
    const TemporaryFolder folder;
    output_of({"synth", "--preset", "tiny", "-o", folder / "tiny.gguf"});
    Words from_file = run_tiny + Words{"-p", "Hello"};
    from_file[1] = folder / "tiny.gguf";
    EXPECT_EQ(output_of(from_file), output_of(run_tiny + Words{"-p", "Hello"}));
    EXPECT_EQ(output_of({"inspect", folder / "tiny.gguf", "--tensors"}),
              output_of({"synth", "--preset", "tiny", "--list"}));
}

TEST(Synth, ItsOptionsShowInInspect) {
    const TemporaryFolder folder;
    output_of({"synth", "--preset", "tiny", "--layers", "1", "-o", folder / "donor.gguf"});
    output_of({"synth", "--preset", "tiny", "--seed", "9", "--layers", "3", "--experts", "q4", "--expert-count", "7",
               "--top-k", "11", "--threads", "2", "--out", folder / "m.gguf"});
    const std::string summary = output_of({"inspect", folder / "m.gguf"});
    for (const char* part : {"seed 9", "random weights", "3 of width 512", "Q4_K", "6 of 7", "keeps 11 rows"})
        EXPECT_TRUE(has(summary, part));
    EXPECT_TRUE(has(output_of({"inspect", folder / "m.gguf", "--metadata"}), "deepseek4.block_count\tu32\t3\n"));
    EXPECT_TRUE(has(output_of({"synth", "--preset", "slice", "--tokenizer", folder / "donor.gguf", "--list"}),
                    "token_embd.weight\tF16\t4096 x 384\t"));
}

TEST(Text, TokenizeAgreesWithRender) {
    const json rendered = json::parse(
        output_of({"render", "synthetic:tiny", "-"}, R"({"messages": [{"role": "user", "content": "Hello"}]})"));
    EXPECT_TRUE(has(rendered["prompt"], "<｜User｜>Hello"));
    const std::string line = json{{"text", rendered["prompt"]}}.dump();
    EXPECT_EQ(json::parse(output_of({"tokenize", "synthetic:tiny", "--jsonl"}, line)), rendered["ids"]);
}

TEST(Program, ListsDevicesAndHelp) {
    EXPECT_TRUE(has(output_of({"devices"}), "\ncpu "));
    EXPECT_TRUE(has(output_of({"--help"}), "bench"));
    EXPECT_TRUE(has(output_of({"run", "--help"}), "--temperature"));
    EXPECT_TRUE(has(output_of({"--version"}), "tandem "));
}

}  // namespace
}  // namespace tandem::test
