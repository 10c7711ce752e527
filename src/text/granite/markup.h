// The literal strings of Granite's chat format. The model was trained on these bytes, so none may be reworded. They
// are IBM's, from the chat template of Granite 3.1 (Apache License 2.0).
#pragma once

#include <string_view>

namespace tandem::text::granite::markup {

// These are control tokens. EOS ends each turn.
constexpr std::string_view role_start = "<|start_of_role|>";
constexpr std::string_view role_end = "<|end_of_role|>";
constexpr std::string_view call_token = "<|tool_call|>";

// The template asks for call_token, but the model announces its calls with this ordinary text.
constexpr std::string_view call_text = "<tool_call>";

// The default system message is system_head, the date, system_tail, and then one of the last two.
constexpr std::string_view system_head = "Knowledge Cutoff Date: April 2024.\nToday's Date: ";
constexpr std::string_view system_tail = ".\nYou are Granite, developed by IBM. You are a helpful AI assistant";
constexpr std::string_view without_tools = ".";
constexpr std::string_view with_tools =
    " with access to the following tools. When a tool is required to answer the user's query, respond with "
    "<|tool_call|> followed by a JSON list of tools used. If a tool does not exist in the provided list of tools, "
    "notify the user that you do not have the ability to fulfill the request.";

}  // namespace tandem::text::granite::markup
