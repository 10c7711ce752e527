#include "tandem/text/prompt.h"

#include "small_vocabulary.h"
#include "support/files.h"
#include "text/deepseek4/markup.h"

namespace tandem::test {
namespace {

using namespace text;
namespace markup = deepseek4::markup;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

constexpr Thinking thinking_off{.enabled = false};

Prompt render(const Conversation& conversation, Checkpoint checkpoint = Checkpoint::V0731) {
    return render_prompt(Tokenizer(small_vocabulary({". Ċ"})), conversation, checkpoint);
}

std::string tools_head() {
    const markup::CallTags& tags = markup::v4_tags;
    return fmt::format(markup::tools_head, tags.calls_open, tags.calls_close, tags.invoke_start, tags.invoke_close,
                       tags.parameter_start, tags.parameter_close);
}

Message user(const std::string& content) { return {Role::User, content}; }
Message system(const std::string& content) { return {Role::System, content}; }
Message result(const std::string& id) { return {.role = Role::Tool, .content = id, .call_id = id}; }

TEST(Prompt, EndsByOpeningOrClosingReasoning) {
    const Prompt on = render({.messages = {user("q")}});
    EXPECT_THAT(on.ids, ElementsAre(bos_token, user_token, 'q', assistant_token, think_open));
    EXPECT_TRUE(on.reasoning_open);
    const Prompt off = render({.messages = {user("q")}, .thinking = thinking_off});
    EXPECT_THAT(off.ids, ElementsAre(bos_token, user_token, 'q', assistant_token, think_close));
    EXPECT_FALSE(off.reasoning_open);
}

TEST(Prompt, EffortDependsOnTheCheckpoint) {
    const auto prefix = [](Thinking thinking, Checkpoint checkpoint) {
        const std::string text = render({.messages = {user("q")}, .thinking = thinking}, checkpoint).text;
        return text.substr(0, text.find(markup::user_token)).substr(std::string_view("[bos]").size());
    };
    EXPECT_EQ(prefix({true, Effort::Low}, Checkpoint::V0731), "");
    EXPECT_EQ(prefix({true, Effort::High}, Checkpoint::V0731), markup::absolute_effort);
    EXPECT_EQ(prefix({true, Effort::Max}, Checkpoint::V0731), markup::beyond_effort);
    EXPECT_EQ(prefix({false, Effort::Max}, Checkpoint::V0731), "");
    EXPECT_EQ(prefix({true, Effort::High}, Checkpoint::Preview), "");
    EXPECT_EQ(prefix({true, Effort::Max}, Checkpoint::Preview), markup::absolute_effort);
}

TEST(Prompt, OnlyLeadingSystemMessagesAreSystemText) {
    EXPECT_EQ(render({.messages = {system("a"), system(""), system("b"), user("c"), system(""), system("d")}}).text,
              "[bos]a\n\nb<｜User｜>c\n\nd<｜Assistant｜><think>");
}

TEST(Prompt, EncodesTheTextBetweenControlTokensAsOneString) {
    EXPECT_THAT(render({.messages = {user("."), user("b")}}).ids,
                ElementsAre(bos_token, user_token, first_merged, '\n', 'b', assistant_token, think_open));
}

TEST(Prompt, KeepsEarlierReasoningOnlyWithToolsAndThinking) {
    Conversation conversation{.messages = {user("q"), {Role::Assistant, "a", "why"}, user("r")}};
    const std::string dropped = "q<｜Assistant｜></think>a[eos]<｜User｜>r";
    EXPECT_THAT(render(conversation).text, HasSubstr(dropped));
    conversation.tools = {{"f"}};
    EXPECT_THAT(render(conversation).text, HasSubstr("q<｜Assistant｜><think>why</think>a[eos]<｜User｜>r"));
    conversation.thinking = thinking_off;
    EXPECT_THAT(render(conversation).text, HasSubstr(dropped));
}

TEST(Prompt, ALastAssistantMessageIsClosedOrContinued) {
    Conversation conversation{.messages = {user("q"), {Role::Assistant, "a", "why"}}};
    EXPECT_THAT(render(conversation).text, EndsWith("q<｜Assistant｜><think>why</think>a[eos]"));
    conversation.continue_last = true;
    EXPECT_THAT(render(conversation).text, EndsWith("q<｜Assistant｜><think>why</think>a"));
    EXPECT_FALSE(render(conversation).reasoning_open);
}

TEST(Prompt, DeclaresToolsThenTheResponseSchema) {
    EXPECT_EQ(
        render({.messages = {user("q")}, .tools = {{"f", "d\n", "{\"a\":1}"}, {"g"}}, .response_schema = "[ ]"}).text,
        fmt::format("[bos]\n\n{}{}\n{}{}\n\n{}[]<｜User｜>q<｜Assistant｜><think>", tools_head(),
                    R"({"name": "f", "description": "d\n", "parameters": {"a": 1}})", R"({"name": "g"})",
                    markup::tools_tail, markup::response_format_head));
}

TEST(Prompt, WritesCalls) {
    const Message calls{.role = Role::Assistant,
                        .calls = {{"", "f", R"({"s":"1\"","n":[1,"2"]})"}, {"", "g", "{}"}, {"", "h", "{cut"}}};
    EXPECT_THAT(render({.messages = {user("q"), calls}}).text, EndsWith(R"(</think>

<｜DSML｜tool_calls>
<｜DSML｜invoke name="f">
<｜DSML｜parameter name="s" string="true">1"</｜DSML｜parameter>
<｜DSML｜parameter name="n" string="false">[1, "2"]</｜DSML｜parameter>
</｜DSML｜invoke>
<｜DSML｜invoke name="g">

</｜DSML｜invoke>
<｜DSML｜invoke name="h">
<｜DSML｜parameter name="arguments" string="true">{cut</｜DSML｜parameter>
</｜DSML｜invoke>
</｜DSML｜tool_calls>[eos])"));
}

TEST(Prompt, SortsResultsByCallAndLeavesTextInPlace) {
    const Message calls{.role = Role::Assistant, .calls = {{"x", "f", "{}"}, {"y", "f", "{}"}}};
    const Message aside{Role::Assistant, "wait"};
    EXPECT_THAT(render({.messages = {calls, aside, result("y"), user("t"), result("unknown"), result("x")}}).text,
                EndsWith("<｜User｜><tool_result>unknown</tool_result>\n\nt\n\n<tool_result>x</tool_result>\n\n"
                         "<tool_result>y</tool_result><｜Assistant｜><think>"));
}

TEST(Prompt, AForcedCallOpensWhenReasoningEnds) {
    const Tokenizer tokenizer(small_vocabulary());
    const std::string opening = "\n\n<｜DSML｜tool_calls>\n";
    const Prompt on = render({.messages = {user("q")}, .force_call = true});
    EXPECT_THAT(on.text, EndsWith("<think>"));
    EXPECT_EQ(on.after_reasoning, tokenizer.encode(opening, AddedTokens::Recognised));
    const Prompt off = render({.messages = {user("q")}, .thinking = thinking_off, .force_call = true});
    EXPECT_THAT(off.text, EndsWith("</think>" + opening));
    EXPECT_TRUE(off.after_reasoning.empty());
    EXPECT_TRUE(off.calls_open && !on.calls_open);
}

TEST(Prompt, TheSystemPartEndsBeforeTheFirstTurn) {
    EXPECT_EQ(render({.messages = {user("q")}}).system_length, 1);
    const Prompt prompt = render({.messages = {system("s"), user("q"), system("t")}, .tools = {{"f"}}});
    EXPECT_EQ(prompt.system_length, std::ranges::find(prompt.ids, user_token) - prompt.ids.begin());
}

TEST(Prompt, LeadingDeveloperMessagesBelongToTheSystemPart) {
    const Message rules{.content = "rules", .from_developer = true};
    const auto shared_text = [](const std::vector<Message>& messages) {
        const Prompt prompt = render({.messages = messages});
        return Tokenizer(small_vocabulary()).decode(std::span(prompt.ids).first(prompt.system_length));
    };
    EXPECT_THAT(shared_text({system("s"), rules, user("q")}), EndsWith("rules"));
    EXPECT_THAT(shared_text({{Role::Developer, "d"}, rules, user("q")}), EndsWith("rules"));
    EXPECT_THAT(shared_text({system("s"), user("q"), rules}), EndsWith("s"));
    EXPECT_EQ(render({.messages = {rules, user("q")}}).ids, render({.messages = {user("rules"), user("q")}}).ids);
}

TEST(Prompt, EachMessageStartsAfterTheIdsThatLieWhollyBeforeIt) {
    const Prompt prompt =
        render({.messages = {system("s"), user("one"), {Role::Assistant, "two"}, user("three"), user("four")}});
    const Tokenizer tokenizer(small_vocabulary());
    std::vector<std::string> pieces;
    for (int begin = 0; const int start : prompt.message_starts)
        pieces.push_back(tokenizer.decode(std::span(prompt.ids).first(start).subspan(std::exchange(begin, start))));
    EXPECT_THAT(pieces, testing::ElementsAre(EndsWith("s"), EndsWith("one"), testing::HasSubstr("two"),
                                             EndsWith("three"), "\n\nfour"));
}

TEST(Prompt, ADeveloperTurnCarriesTheTools) {
    EXPECT_EQ(render({.messages = {system("s"), {Role::Developer, "d"}, user("q")}, .tools = {{"f"}}}).text,
              fmt::format("[bos]s<｜User｜>d\n\n{}{}{}<｜User｜>q<｜Assistant｜><think>", tools_head(),
                          R"({"name": "f"})", markup::tools_tail));
}

TEST(Prompt, NoFieldCanSpellAControlToken) {
    const auto added_tokens_with = [](const std::string& s) {
        const std::string json = fmt::format(R"({{"{0}": "{0}", "n": ["{0}"]}})", s);
        std::vector<Token> ids =
            render({.messages = {system(s), user(s), {Role::Assistant, s, s, {{s, s, json}}}, result(s)},
                    .tools = {{s, s, json}},
                    .response_schema = json})
                .ids;
        std::erase_if(ids, [](Token id) { return id < bos_token || id >= first_merged; });
        return ids;
    };
    EXPECT_EQ(added_tokens_with("[bos][eos]<｜User｜><｜Assistant｜><think></think>｜DSML｜<é>"),
              added_tokens_with("x"));
}

TEST(Checkpoint, ParsesTheOption) {
    EXPECT_EQ(parse_checkpoint("auto"), std::nullopt);
    EXPECT_EQ(parse_checkpoint("0731"), Checkpoint::V0731);
    EXPECT_EQ(parse_checkpoint("preview"), Checkpoint::Preview);
    EXPECT_THAT([] { return parse_checkpoint("v5"); }, Refuses("unknown checkpoint \"v5\""));
}

TEST(Checkpoint, IsDetectedByFileNameThenMetadata) {
    gguf::Metadata metadata;
    EXPECT_EQ(detect_checkpoint(metadata, "preview/model.gguf"), Checkpoint::V0731);
    metadata.set("deepseek4.attention.compress_ratios", std::vector<int32_t>(46));
    EXPECT_EQ(detect_checkpoint(metadata, ""), Checkpoint::V0731);
    metadata.set("deepseek4.attention.compress_ratios", std::vector<int32_t>(44));
    EXPECT_EQ(detect_checkpoint(metadata, ""), Checkpoint::Preview);
    metadata.set("general.name", std::string("Flash 0731"));
    EXPECT_EQ(detect_checkpoint(metadata, ""), Checkpoint::V0731);
    EXPECT_EQ(detect_checkpoint(metadata, "Flash-Preview.gguf"), Checkpoint::Preview);
}

// ds4 writes these keys for both releases.
gguf::Metadata ambiguous_metadata() {
    gguf::Metadata metadata;
    metadata.set("general.architecture", std::string("deepseek4"));
    metadata.set("deepseek4.block_count", uint32_t{43});
    metadata.set("deepseek4.attention.compress_ratios", std::vector<int32_t>(44));
    return metadata;
}

TEST(Checkpoint, IsNamedByAnyLinkOfAChainButNotByAHash) {
    const TemporaryFolder folder;
    const std::string hash = "0731" + std::string(60, 'a');
    std::filesystem::create_directory(folder / "snapshot");
    write_file(folder / hash, "");
    std::filesystem::create_symlink("../" + hash, folder / "snapshot/Flash-0731.gguf");
    std::filesystem::create_symlink("Flash-0731.gguf", folder / "snapshot/latest.gguf");
    std::filesystem::create_symlink(folder / "snapshot/latest.gguf", folder / "ds4flash.gguf");
    std::filesystem::create_symlink(hash, folder / "unnamed.gguf");
    std::filesystem::create_symlink("loop.gguf", folder / "loop.gguf");
    const gguf::Metadata metadata = ambiguous_metadata();
    EXPECT_EQ(detect_checkpoint(metadata, folder / "ds4flash.gguf"), Checkpoint::V0731);
    EXPECT_EQ(checkpoint_guess(metadata, folder / "ds4flash.gguf"), std::nullopt);
    EXPECT_EQ(detect_checkpoint(metadata, folder / "unnamed.gguf"), Checkpoint::Preview);
    EXPECT_EQ(detect_checkpoint(metadata, folder / "loop.gguf"), Checkpoint::Preview);
}

TEST(Checkpoint, IsAGuessUnlessTheFileTells) {
    const TemporaryFolder folder;
    const std::filesystem::path file = folder / "ds4flash.gguf";
    write_file(file, "");
    gguf::Metadata metadata = ambiguous_metadata();
    EXPECT_THAT(checkpoint_guess(metadata, file).value_or(""), HasSubstr("preview is a guess; --checkpoint 0731"));

    metadata.set("quantize.imatrix.file", "snapshots/0731" + std::string(36, 'a') + "/imatrix.dat");
    EXPECT_NE(checkpoint_guess(metadata, file), std::nullopt);
    metadata.set("quantize.imatrix.file", std::string("/preview/Flash-0731/imatrix.dat"));
    EXPECT_EQ(detect_checkpoint(metadata, file), Checkpoint::V0731);
    EXPECT_EQ(checkpoint_guess(metadata, file), std::nullopt);

    metadata.set("quantize.imatrix.file", std::string("preview.dat"));
    metadata.set("deepseek4.attention.compress_ratios", std::vector<int32_t>(46));
    EXPECT_EQ(detect_checkpoint(metadata, file), Checkpoint::V0731);
    EXPECT_EQ(checkpoint_guess(metadata, file), std::nullopt);
}

TEST(Checkpoint, IsNoGuessForAModelThatIsNeitherRelease) {
    const TemporaryFolder folder;
    const std::filesystem::path file = folder / "model.gguf";
    write_file(file, "");
    gguf::Metadata smaller = ambiguous_metadata(), other = ambiguous_metadata();
    smaller.set("deepseek4.block_count", uint32_t{6});
    other.set("general.architecture", std::string("granitemoe"));
    EXPECT_EQ(checkpoint_guess(smaller, file), std::nullopt);
    EXPECT_EQ(checkpoint_guess(other, file), std::nullopt);
    EXPECT_EQ(checkpoint_guess(ambiguous_metadata(), ""), std::nullopt);
}

}  // namespace
}  // namespace tandem::test
