#include "cli/client_settings.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json_writer.h"

namespace tandem::cli {
namespace {

std::string shell_word(std::string_view text) {
    std::string word = "'";
    for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    return word + "'";
}

std::string key_word(const ServerFacts& server) { return server.needs_key ? "\"$TANDEM_API_KEY\"" : "none"; }

// Clients keep this much of the context free for the answer.
int output_limit(const ServerFacts& server) { return std::min(32768, server.context / 4); }

ClientSettings for_claude(const ServerFacts& server) {
    ClientSettings settings{.notes = {"Claude Code asks for the effort high unless CLAUDE_CODE_EFFORT_LEVEL is set.",
                                      "Its auto mode cannot check actions here, so use another permission mode.",
                                      "Its web search is a tool of Anthropic's servers, and is refused."},
                            .environment = {{"ANTHROPIC_BASE_URL", shell_word(server.url)},
                                            {"ANTHROPIC_AUTH_TOKEN", key_word(server)},
                                            {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(server.context)},
                                            {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(output_limit(server))},
                                            {"CLAUDE_CODE_EFFORT_LEVEL", "low"},
                                            {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"},
                                            {"API_TIMEOUT_MS", "3000000"}},
                            .command = "claude --permission-mode default"};
    for (const char* name : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL", "ANTHROPIC_DEFAULT_SONNET_MODEL",
                             "ANTHROPIC_DEFAULT_OPUS_MODEL"})
        settings.environment.push_back({name, shell_word(server.model)});
    return settings;
}

// An entry of the catalogue replaces Codex's own instructions.
constexpr const char* codex_instructions =
    "You are a coding agent in the user's terminal, and you share their workspace. Read the code before you change it. "
    "Edit files with apply_patch, run commands with the shell tool, and check your work. Follow any AGENTS.md. "
    "Keep going until the task is done, and then say briefly what you did.";

Json codex_catalogue(const ServerFacts& server) {
    Json levels = Json::array();
    for (const char* effort : {"none", "low", "high", "max"})
        if (server.can_think || levels.empty()) levels.push_back({{"effort", effort}, {"description", effort}});
    const Json model{{"slug", server.model},
                     {"display_name", server.model},
                     {"context_window", server.context},
                     {"apply_patch_tool_type", "freeform"},
                     {"shell_type", "shell_command"},
                     {"base_instructions", codex_instructions},
                     {"default_reasoning_level", server.can_think ? "low" : "none"},
                     {"supported_reasoning_levels", levels},
                     {"input_modalities", Json::array({"text"})},
                     {"supports_parallel_tool_calls", true},
                     {"support_verbosity", false},
                     {"truncation_policy", {{"mode", "tokens"}, {"limit", 10000}}},
                     {"experimental_supported_tools", Json::array()},
                     {"visibility", "list"},
                     {"supported_in_api", true},
                     {"priority", 0}};
    return {{"models", Json::array({model})}};
}

// A JSON string is also a string of TOML and of YAML.
ClientSettings for_codex(const ServerFacts& server) {
    const std::string config = fmt::format(R"(model = {}
model_provider = "tandem"
model_context_window = {}
model_catalog_json = "tandem-models.json"
web_search = "disabled"

[model_providers.tandem]
name = "Tandem"
base_url = {}
wire_api = "responses"
{})",
                                           quote_json(server.model), server.context, quote_json(server.url + "/v1"),
                                           server.needs_key ? "env_key = \"TANDEM_API_KEY\"\n" : "");
    return {
        .notes =
            {"Codex declares apply_patch only for a model whose entry in model_catalog_json has apply_patch_tool_type.",
             "In a config.toml that you have already, the first five keys go before any table."},
        .files = {{"~/.codex/config.toml", config},
                  {"~/.codex/tandem-models.json", indented_json(codex_catalogue(server))}},
        .command = "codex"};
}

ClientSettings for_opencode(const ServerFacts& server) {
    Json model{{"name", "Tandem"},
               {"tool_call", true},
               {"limit", {{"context", server.context}, {"output", output_limit(server)}}}};
    if (server.can_think) model.update({{"reasoning", true}, {"interleaved", {{"field", "reasoning_content"}}}});
    Json provider{
        {"npm", "@ai-sdk/openai-compatible"},
        {"name", "Tandem"},
        {"options", {{"baseURL", server.url + "/v1"}, {"apiKey", server.needs_key ? "{env:TANDEM_API_KEY}" : "none"}}}};
    // opencode would expand {file:...} and {env:...} in the model's id, and the server takes any.
    provider["models"]["model"] = model;
    const Json config{{"model", "tandem/model"}, {"provider", {{"tandem", provider}}}};
    return {.files = {{"~/.config/opencode/opencode.json", indented_json(config)}}, .command = "opencode"};
}

ClientSettings for_aider(const ServerFacts& server) {
    const std::string name = "openai/" + server.model;
    Json metadata;
    metadata[name] = {{"max_input_tokens", server.context - output_limit(server)},
                      {"max_output_tokens", output_limit(server)},
                      {"input_cost_per_token", 0},
                      {"output_cost_per_token", 0},
                      {"litellm_provider", "openai"},
                      {"mode", "chat"}};
    return {.environment = {{"OPENAI_API_BASE", shell_word(server.url + "/v1")},
                            {"OPENAI_API_KEY", key_word(server)},
                            {"AIDER_MODEL", shell_word(name)}},
            .files = {{"~/.aider.model.metadata.json", indented_json(metadata)},
                      {"~/.aider.model.settings.yml",
                       fmt::format("- name: {}\n  edit_format: diff\n  use_repo_map: true\n  use_temperature: false\n",
                                   quote_json(name))}},
            .command = "aider"};
}

}  // namespace

MakeSettings settings_maker(const std::string& client) {
    if (client == "claude") return for_claude;
    if (client == "codex") return for_codex;
    if (client == "opencode") return for_opencode;
    if (client == "aider") return for_aider;
    refuse("there are no settings for '{}'; choose claude, codex, opencode or aider", printable(client));
}

}  // namespace tandem::cli
