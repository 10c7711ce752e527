// The real vocabulary against the results of DeepSeek's own tokenizer and encoder.
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <sstream>

#include "base/error.h"
#include "base/json_writer.h"
#include "every_cut.h"
#include "real_vocabulary.h"
#include "small_vocabulary.h"
#include "support/files.h"
#include "tandem/text/detokenizer.h"
#include "tandem/text/prompt.h"
#include "text/chat_request.h"
#include "text/deepseek4/format.h"
#include "text/deepseek4/reader.h"

namespace tandem::test {
namespace {

using namespace text;
using Ids = std::vector<Token>;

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
    const std::vector<std::string_view> pieces = pieces_of(deepseek4::pretokenize, text);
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
    const Conversation conversation =
        read_chat_request(parse_json(read_file(stem + ".request.json")), real_tokenizer().chat_format());
    const Prompt prompt = render_prompt(real_tokenizer(), conversation, Checkpoint::V0731);
    EXPECT_EQ(prompt.text, read_file(stem + ".prompt.txt"));
    EXPECT_EQ(prompt.ids, parse_json(read_file(stem + ".ids.json")).get<Ids>());

    const std::string preview = stem + ".preview.prompt.txt";
    EXPECT_EQ(render_prompt(real_tokenizer(), conversation, Checkpoint::Preview).text,
              std::filesystem::exists(preview) ? read_file(preview) : prompt.text);
}

TEST(SharedCases, RenderV41) {
    SKIP_WITHOUT_SHARED();
    const Tokenizer& tokenizer = real_v41_tokenizer();
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(shared_folder() / "cases/v41/chat")) {
        const std::string path = entry.path(), stem = path.substr(0, path.rfind(".request.json"));
        if (stem == path) continue;
        const Prompt prompt =
            render_prompt(tokenizer, read_chat_request(parse_json(read_file(path)), tokenizer.chat_format()), {});
        EXPECT_EQ(prompt.text, read_file(stem + ".prompt.txt"));
        EXPECT_EQ(prompt.ids, parse_json(read_file(stem + ".ids.json")).get<Ids>()) << stem;
        ++count;
    }
    EXPECT_GE(count, 7);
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

TEST(SharedCases, DeepSeekEncoderTests) {
    SKIP_WITHOUT_SHARED();
    for (const int number : {1, 2, 3, 4}) {
        const Json input = parse_json(read_case(fmt::format("chat/official/test_input_{}.json", number)));
        const Conversation conversation =
            read_chat_request(input.is_object() ? input : Json{{"messages", input}}, real_tokenizer().chat_format(),
                              Thinking{.enabled = number != 4});
        EXPECT_EQ(render_prompt(real_tokenizer(), conversation, Checkpoint::V0731).text,
                  read_case(fmt::format("chat/official/test_output_{}.txt", number)));
    }
}

void expect_golden_reply(const Json& golden) {
    SCOPED_TRACE(golden.at("name").get<std::string>());
    const Ids ids = real_tokenizer().encode(golden.at("output").get<std::string>(), AddedTokens::Recognised);
    const WholeReply reply =
        parse_every_cut<deepseek4::Reader>(real_tokenizer(), ids, {.reasoning_open = golden.at("thinking").get<bool>()},
                                           {{"bash"}, {"read_file"}, {"write_file"}, {"configure"}, {"now"}},
                                           golden.value("stop", std::vector<std::string>()));
    EXPECT_EQ(reply.reasoning, golden.at("reasoning").get<std::string>());
    EXPECT_EQ(reply.content, golden.at("content").get<std::string>());
    std::vector<WholeReply::Call> calls;
    for (const Json& call : golden.at("calls")) calls.emplace_back(call.at("name"), python_json(call.at("arguments")));
    EXPECT_EQ(reply.calls, calls);
    const bool ended = ids.back() == real_tokenizer().eos();
    EXPECT_EQ(!ended ? "length" : reply.calls.empty() ? "stop" : "tool_calls", golden.at("finish").get<std::string>());
}

TEST(SharedCases, RepliesUnderEveryCut) {
    SKIP_WITHOUT_SHARED();
    const std::vector<Json> cases = read_case_lines("chat/parse.jsonl");
    EXPECT_GE(cases.size(), 23U);
    for (const Json& golden : cases) expect_golden_reply(golden);
}

}  // namespace
}  // namespace tandem::test
