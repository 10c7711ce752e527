#include "cli/text_commands.h"

#include <sstream>

#include "small_vocabulary.h"
#include "support/files.h"

namespace tandem::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string tokenize(const std::string& input, const gguf::Metadata& metadata = small_vocabulary()) {
    std::istringstream in(input);
    std::ostringstream out;
    cli::tokenize_jsonl(metadata, in, out);
    return out.str();
}

std::string render(const cli::RenderOptions& options) {
    std::ostringstream out;
    cli::render_request(small_vocabulary(), options, out);
    return out.str();
}

TEST(TokenizeCommand, PrintsOneArrayALine) {
    EXPECT_EQ(tokenize("{\"text\": \"a<think>\", \"other\": 1}\n{\"text\": \"\"}"), "[97, 260]\n[]\n");
}

TEST(TokenizeCommand, ReadsFilesAsEditorsSaveThem) {
    EXPECT_EQ(tokenize("\ufeff{\"text\": \"a\"}\r\n \r\n{\"text\": \"\ufeff\"}\r\n\r\n"), "[97]\n[239, 187, 191]\n");
    EXPECT_EQ(tokenize("\ufeff\n{\"text\": \"a\"}\n"), "[97]\n");
}

TEST(TokenizeCommand, ARefusalNamesTheLine) {
    EXPECT_THAT([] { return tokenize("\n{\"text\": 1}"); }, Refuses("input line 2: text must be a string, not 1"));
    EXPECT_THAT([] { return tokenize("hello"); }, Refuses("input line 1: not valid UTF-8 JSON"));
}

TEST(TokenizeCommand, RefusesAnotherArchitecture) {
    gguf::Metadata metadata = small_vocabulary();
    metadata.set("general.architecture", std::string("llama"));
    EXPECT_THAT(
        [&] { return tokenize("", metadata); },
        Refuses(
            "the architecture is \"llama\", which is not one of those supported: deepseek4, deepseek41, granitemoe"));
}

TEST(TokenizeCommand, FailsIfTheOutputCannotBeWritten) {
    std::istringstream in(R"({"text": "a"})");
    std::ostream closed(nullptr);
    EXPECT_THROW(cli::tokenize_jsonl(small_vocabulary(), in, closed), RunError);
}

TEST(RenderCommand, PrintsThePromptAndItsIds) {
    const TemporaryFolder folder;
    write_file(folder / "r.json", "\ufeff{\r\n\"messages\": [{\"role\": \"user\", \"content\": \"\\n\"}]\r\n}\r\n\r\n");
    EXPECT_EQ(render({.request = folder / "r.json"}),
              "{\"prompt\": \"[bos]<｜User｜>\\n<｜Assistant｜><think>\", \"ids\": [256, 258, 10, 259, 260]}\n");
}

TEST(RenderCommand, TheOptionOverridesTheDetectedCheckpoint) {
    const TemporaryFolder folder;
    const std::filesystem::path request = folder / "r.json";
    write_file(request, R"({"messages": [{"role": "user"}], "reasoning_effort": "high"})");
    EXPECT_THAT(render({"preview.gguf", request}), Not(HasSubstr("Reasoning Effort")));
    EXPECT_THAT(render({"preview.gguf", request, text::Checkpoint::V0731}), HasSubstr("Reasoning Effort"));
}

TEST(RenderCommand, ARefusalNamesTheFile) {
    const TemporaryFolder folder;
    write_file(folder / "bad.json", "{}");
    EXPECT_THAT([&] { return render({.request = folder / "bad.json"}); }, Refuses("bad.json: messages is missing"));
    EXPECT_THAT([&] { return render({.request = folder / "absent.json"}); }, Refuses("absent.json: No such file"));
    EXPECT_THAT([&] { return render({.request = folder / "."}); }, Refuses("Is a directory"));
}

}  // namespace
}  // namespace tandem::test
