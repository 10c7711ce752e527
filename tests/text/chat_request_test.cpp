#include "text/chat_request.h"

#include <nlohmann/json.hpp>

#include "small_vocabulary.h"
#include "tandem/text/tokenizer.h"

namespace tandem::test {
namespace {

using namespace text;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

Conversation read(const std::string& json, Thinking defaults = {}) {
    return read_chat_request(parse_json(json), Tokenizer(small_vocabulary()).chat_format(), defaults);
}

std::string with_message(const std::string& message) { return R"({"messages": [)" + message + "]}"; }
std::string with_fields(const std::string& fields) { return R"({"messages": [{"role": "user"}], )" + fields + "}"; }

TEST(ChatRequest, ReadsHowCallsAreBound) {
    const Conversation conversation = read(with_fields(R"("parallel_tool_calls": false, "tools": [
        {"function": {"name": "f", "strict": true}}, {"function": {"name": "g"}}])"));
    EXPECT_TRUE(conversation.tools.at(0).strict && !conversation.tools.at(1).strict);
    EXPECT_FALSE(conversation.parallel_calls);
    EXPECT_TRUE(read(with_fields(R"("parallel_tool_calls": null)")).parallel_calls);
}

TEST(ChatRequest, ReadsATaskAsAMessageOfItsOwn) {
    EXPECT_THAT(read(with_message(R"({"role": "user", "task": "query"})")).messages.at(1),
                FieldsAre(Role::Task, "query", "", IsEmpty(), "", false));
    EXPECT_THAT([] { read(with_message(R"({"role": "user", "task": "User"})")); }, Refuses("messages[0].task must be"));
}

TEST(ChatRequest, IgnoresATaskIfTheFormatHasNone) {
    const Json request = parse_json(with_message(R"({"role": "user", "task": "query"})"));
    EXPECT_EQ(read_chat_request(request, Tokenizer(small_granite_vocabulary()).chat_format()).messages.size(), 1U);
}

TEST(ChatRequest, ReadsMessages) {
    const Conversation conversation = read(with_message(R"(
        {"role": "developer", "content": "rules"},
        {"role": "user", "content": [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {}}]},
        {"role": "tool", "tool_call_id": "a", "content": "done"},
        {"role": "assistant", "content": null, "reasoning": "why", "prefix": true, "tool_calls": [
            {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{bad"}},
            {"function": {"name": "g", "arguments": {"n":1}}},
            {"function": {"name": "h"}}]})"));
    const auto calls =
        ElementsAre(FieldsAre("a", "f", "{bad"), FieldsAre("", "g", R"({"n": 1})"), FieldsAre("", "h", "{}"));
    EXPECT_THAT(conversation.messages,
                ElementsAre(FieldsAre(Role::System, "rules", "", IsEmpty(), "", false),
                            FieldsAre(Role::User, "see\n\n[Unsupported Image]", "", IsEmpty(), "", false),
                            FieldsAre(Role::Tool, "done", "", IsEmpty(), "a", false),
                            FieldsAre(Role::Assistant, "", "why", calls, "", false)));
    EXPECT_TRUE(conversation.continue_last);
}

TEST(ChatRequest, ReadsThinking) {
    const auto thinking = [](const std::string& fields) {
        return read(with_fields(fields), {false, Effort::Max}).thinking;
    };
    EXPECT_THAT(thinking(R"("thinking": null, "unknown": 1)"), FieldsAre(false, Effort::Max));
    EXPECT_THAT(thinking(R"("thinking": {"type": "enabled"})"), FieldsAre(true, Effort::Max));
    EXPECT_THAT(thinking(R"("reasoning_effort": "minimal")"), FieldsAre(true, Effort::Low));
    EXPECT_THAT(thinking(R"("reasoning_effort": "medium")"), FieldsAre(true, Effort::High));
    EXPECT_THAT(thinking(R"("chat_template_kwargs": {"reasoning_effort": "xhigh"})"), FieldsAre(true, Effort::High));
    EXPECT_TRUE(thinking(R"("chat_template_kwargs": {"enable_thinking": true})").enabled);
    EXPECT_TRUE(thinking(R"("chat_template_kwargs": {"thinking": true})").enabled);
    EXPECT_TRUE(thinking(R"("thinking": {"type": "enabled"}, "reasoning_effort": "none")").enabled);
    EXPECT_FALSE(thinking(R"("thinking": {"type": "disabled"}, "reasoning_effort": "max")").enabled);
    EXPECT_FALSE(thinking(R"("think": false, "reasoning_effort": "high")").enabled);
    EXPECT_FALSE(read(with_fields(R"("reasoning_effort": "none")")).thinking.enabled);
}

TEST(ChatRequest, AppliesToolChoice) {
    const auto choose = [](const std::string& choice) {
        const Conversation conversation = read(with_fields(R"("tools": [{"function": {"name": "f"}},
            {"function": {"strict": true, "parameters": {}, "description": "d", "name": "g"}}], "tool_choice": )" +
                                                           choice));
        return std::pair(conversation.tools, conversation.force_call);
    };
    const auto f = FieldsAre("f", std::nullopt, std::nullopt, false);
    const auto g = FieldsAre("g", "d", "{}", true);
    EXPECT_THAT(choose(R"("auto")"), FieldsAre(ElementsAre(f, g), false));
    EXPECT_THAT(choose(R"("required")"), FieldsAre(ElementsAre(f, g), true));
    EXPECT_THAT(choose(R"("none")"), FieldsAre(IsEmpty(), false));
    EXPECT_THAT(choose(R"({"type": "function", "function": {"name": "g"}})"), FieldsAre(ElementsAre(g), true));
}

TEST(ChatRequest, ReadsTheResponseFormat) {
    const auto schema = [](const std::string& format) {
        return read(with_fields(R"("response_format": )" + format)).response_schema;
    };
    EXPECT_EQ(schema(R"({"type": "text"})"), std::nullopt);
    EXPECT_EQ(schema(R"({"type": "json_object"})"), R"({"type": "json_object"})");
    EXPECT_EQ(schema(R"({"type": "json_schema", "json_schema": {"name": "n", "schema": {"a":1}}})"), R"({"a": 1})");
}

TEST(ChatRequest, ARefusalNamesTheField) {
    const std::vector<std::pair<std::string, std::string>> cases = {
        {"null", "the JSON must be an object, not null"},
        {"{}", "messages is missing"},
        {with_message(""), "messages is empty"},
        {with_message("7"), "messages[0] must be an object, not 7"},
        {with_message(R"({"role": "user"}, {"role": "a\nb"})"), "messages[1].role must be system, "},
        {with_message(R"({"role": "user", "content": {}})"), "messages[0].content must be a string or an array"},
        {with_message(R"({"role": "user", "content": [{"type": "table"}]})"),
         "content[0].type must be text, image_url"},
        {with_message(R"({"role": "user", "content": [{"type": "text"}]})"), "content[0].text is missing"},
        {with_message(R"({"role": "assistant", "tool_calls": [{}]})"), "tool_calls[0].function.name is missing"},
        {with_fields(R"("tools": {})"), "tools must be an array, not an object"},
        {with_fields(R"("tools": [{"type": "custom"}])"), R"(tools[0].type must be function, not "custom")"},
        {with_fields(R"("functions": [])"), "functions is not supported"},
        {with_fields(R"("tool_choice": "required")"), "there are no tools"},
        {with_fields(R"("tool_choice": "any")"), "tool_choice must be auto, "},
        {with_fields(R"("tool_choice": {"function": {"name": "f"}})"), "tool_choice.function.name must be the name"},
        {with_fields(R"("response_format": {"type": "json_schema"})"), "response_format.json_schema.schema is missing"},
        {with_fields(R"("response_format": {"type": "xml"})"), "response_format.type must be text, "},
        {with_fields(R"("reasoning_effort": "extreme")"), "reasoning_effort must be none, "},
        {with_fields(R"("thinking": {"type": "on"})"), "thinking.type must be enabled, "},
        {with_fields(R"("think": 0)"), "think must be true or false, not 0"},
    };
    for (const auto& bad : cases) EXPECT_THAT([&] { return read(bad.first); }, Refuses(bad.second)) << bad.first;
}

}  // namespace
}  // namespace tandem::test
