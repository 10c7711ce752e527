// The real vocabulary against the results of DeepSeek's own tokenizer and encoder.
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "gguf/container.h"
#include "support/files.h"
#include "text/chat_request.h"
#include "text/pretokenizer.h"
#include "text/prompt.h"
#include "text/reply_splitter.h"

namespace tandem::test {
namespace {

using namespace text;
using Ids = std::vector<Token>;

const Tokenizer& real_tokenizer() {
    static const Tokenizer tokenizer = [] {
        const TemporaryFolder folder;
        const std::string command = fmt::format("python3 '{}' '{}'", (shared_folder() / "tools/vocab_gguf.py").string(),
                                                (folder / "vocab.gguf").string());
        if (std::system(command.c_str()) != 0) fail("failed: {}", command);
        return Tokenizer(gguf::open(folder / "vocab.gguf").metadata);
    }();
    return tokenizer;
}

std::string read_case(const std::string& name) { return read_file(shared_folder() / "cases" / name); }

std::vector<Json> read_case_lines(const std::string& name) {
    std::istringstream lines(read_case(name));
    std::vector<Json> cases;
    for (std::string line; std::getline(lines, line);) cases.push_back(parse_json(line));
    return cases;
}

void expect_golden_tokens(const Json& golden) {
    const auto text = golden.at("text").get<std::string>();
    SCOPED_TRACE(text);
    const auto ids = golden.at("ids").get<Ids>();
    const std::vector<std::string_view> pieces = pretokenize(text);
    EXPECT_EQ(std::vector<std::string>(pieces.begin(), pieces.end()),
              golden.at("pieces").get<std::vector<std::string>>());
    EXPECT_EQ(real_tokenizer().encode(text, AddedTokens::Recognised), ids);
    EXPECT_EQ(real_tokenizer().encode(text, AddedTokens::Plain), golden.value("plain_ids", ids));

    Detokenizer detokenizer(real_tokenizer());
    std::string streamed;
    for (const Token id : ids) streamed += detokenizer.push(id);
    EXPECT_EQ(streamed, text);
}

TEST(SharedCases, Tokenizer) {
    SKIP_WITHOUT_SHARED();
    const std::vector<Json> cases = read_case_lines("tokenizer/golden.jsonl");
    EXPECT_GE(cases.size(), 152U);
    for (const Json& golden : cases) expect_golden_tokens(golden);
}

void expect_golden_prompt(const std::string& stem) {
    SCOPED_TRACE(stem);
    const Conversation conversation = read_chat_request(parse_json(read_file(stem + ".request.json")));
    const Prompt prompt = render_prompt(real_tokenizer(), conversation, Checkpoint::V0731);
    EXPECT_EQ(prompt.text, read_file(stem + ".prompt.txt"));
    EXPECT_EQ(prompt.ids, parse_json(read_file(stem + ".ids.json")).get<Ids>());

    const std::string preview = stem + ".preview.prompt.txt";
    EXPECT_EQ(render_prompt(real_tokenizer(), conversation, Checkpoint::Preview).text,
              std::filesystem::exists(preview) ? read_file(preview) : prompt.text);
}

TEST(SharedCases, Render) {
    SKIP_WITHOUT_SHARED();
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(shared_folder() / "cases/chat/render")) {
        const std::string path = entry.path();
        if (!path.ends_with(".request.json")) continue;
        expect_golden_prompt(path.substr(0, path.rfind(".request.json")));
        ++count;
    }
    EXPECT_GE(count, 12);
}

// DeepSeek's other two tests use roles and fields that no client sends.
TEST(SharedCases, DeepSeekEncoderTests) {
    SKIP_WITHOUT_SHARED();
    for (const int number : {1, 2}) {
        const Json input = parse_json(read_case(fmt::format("chat/official/test_input_{}.json", number)));
        const Conversation conversation = read_chat_request(input.is_object() ? input : Json{{"messages", input}});
        EXPECT_EQ(render_prompt(real_tokenizer(), conversation, Checkpoint::V0731).text,
                  read_case(fmt::format("chat/official/test_output_{}.txt", number)));
    }
}

TEST(SharedCases, RepliesWithoutCallsOrStopStrings) {
    SKIP_WITHOUT_SHARED();
    int count = 0;
    for (const Json& golden : read_case_lines("chat/parse.jsonl")) {
        const auto output = golden.at("output").get<std::string>();
        if (golden.contains("stop") || output.find("DSML") != std::string::npos) continue;
        ReplySplitter splitter(real_tokenizer(), golden.at("thinking").get<bool>());
        ReplyDelta reply;
        for (const Token id : real_tokenizer().encode(output, AddedTokens::Recognised)) {
            const ReplyDelta delta = splitter.push(id);
            reply.reasoning += delta.reasoning;
            reply.content += delta.content;
        }
        EXPECT_EQ(reply.reasoning, golden.at("reasoning").get<std::string>()) << output;
        EXPECT_EQ(reply.content, golden.at("content").get<std::string>()) << output;
        ++count;
    }
    EXPECT_GE(count, 6);
}

}  // namespace
}  // namespace tandem::test
