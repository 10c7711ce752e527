// The literal strings of the chat formats of V4 and V4.1. The model was trained on these bytes, so none may be
// reworded. They are DeepSeek's, from the encoders released with the models (Copyright (c) 2023 DeepSeek, MIT licence).
#pragma once

#include <array>
#include <string_view>

namespace tandem::text::deepseek4::markup {

// These are the control tokens besides BOS and EOS.
constexpr std::string_view user_token = "<｜User｜>";
constexpr std::string_view assistant_token = "<｜Assistant｜>";
constexpr std::string_view think_open = "<think>";
constexpr std::string_view think_close = "</think>";
constexpr std::string_view dsml_token = "｜DSML｜";
constexpr std::string_view system_token = "<｜System｜>";  // only in V4.1
constexpr std::string_view reminder_token = "<｜latest_reminder｜>";

// The token of a task is its name between "<｜" and "｜>".
constexpr std::array<std::string_view, 6> task_names = {"action", "query", "authority", "domain", "title", "read_url"};

// In tool calls and results, only dsml_token is a token. The brackets and tag names around it are ordinary text.
struct CallTags {
    std::string_view calls_open, calls_close, invoke_start, invoke_close, parameter_start, parameter_close;
};
constexpr CallTags v4_tags{"<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>", "<｜DSML｜invoke",
                           "</｜DSML｜invoke>",    "<｜DSML｜parameter",    "</｜DSML｜parameter>"};
constexpr CallTags v41_tags{"<｜DSML｜ calls>",   "</｜DSML｜ calls>",   "<｜DSML｜ invoke",
                            "</｜DSML｜ invoke>", "<｜DSML｜ parameter", "</｜DSML｜ parameter>"};
constexpr std::string_view result_open = "<tool_result>";
constexpr std::string_view result_close = "</tool_result>";

// The numbers stand for the members of CallTags, in order.
constexpr std::string_view tools_head =
    "## Tools\n\n"
    "You have access to a set of tools to help answer the user's question. You can invoke tools by writing a "
    "\"{0}\" block like the following:\n\n"
    "{0}\n"
    "{2} name=\"$TOOL_NAME\">\n"
    "{4} name=\"$PARAMETER_NAME\" string=\"true|false\">$PARAMETER_VALUE{5}\n"
    "...\n"
    "{3}\n"
    "{2} name=\"$TOOL_NAME2\">\n"
    "...\n"
    "{3}\n"
    "{1}\n\n"
    "String parameters should be specified as is and set `string=\"true\"`. For all other types (numbers, booleans, "
    "arrays, objects), pass the value in JSON format and set `string=\"false\"`.\n\n"
    "If thinking_mode is enabled (triggered by <think>), you MUST output your complete reasoning inside "
    "<think>...</think> BEFORE any tool calls or final response.\n\n"
    "Otherwise, output directly after </think> with tool calls or final response.\n\n"
    "### Available Tool Schemas\n\n";

constexpr std::string_view tools_tail =
    "\n\n"
    "You MUST strictly follow the above defined tool name and parameter schemas to invoke tool calls.\n";

constexpr std::string_view response_format_head =
    "## Response Format:\n\n"
    "You MUST strictly adhere to the following schema to reply:\n";

// This is the prefix for effort "high" in 0731, and for "max" in the preview.
constexpr std::string_view absolute_effort =
    "Reasoning Effort: Absolute maximum with no shortcuts permitted.\n"
    "You MUST be very thorough in your thinking and comprehensively decompose the problem to resolve the root cause, "
    "rigorously stress-testing your logic against all potential paths, edge cases, and adversarial scenarios.\n"
    "Explicitly write out your entire deliberation process, documenting every intermediate step, considered "
    "alternative, and rejected hypothesis to ensure absolutely no assumption is left unchecked.\n\n";

// This is the prefix for effort "max" in 0731.
constexpr std::string_view beyond_effort =
    "Reasoning Effort: Beyond maximum — exhaustive, relentless, and uncompromising.\n"
    "You MUST reason with the utmost depth and rigor, leaving absolutely nothing to chance: exhaustively decompose "
    "the problem into its most fundamental components, trace every causal chain to its root, and resolve the "
    "underlying cause rather than any surface symptom.\n"
    "Do not stop reasoning until you have independently verified the solution from multiple angles and are certain "
    "that no assumption remains unchecked and no error remains undiscovered.\n\n";

// This is V4.1's prefix at every effort.
constexpr std::string_view numbered_effort =
    "Reasoning Effort: {} (range 1-100, the higher the value, the more thorough the reasoning)\n\n";

}  // namespace tandem::text::deepseek4::markup
