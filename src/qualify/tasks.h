// Tasks in the JSON Lines forms of GSM8K and HumanEval, and what is taken from a reply to each.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::qualify {

struct SmokeTask {
    std::string id;
    std::string message;
    std::optional<std::string> number;  // the right answer; a coding task has none
};

// Each line is {"question", "answer"} or {"task_id", "prompt"}. A refusal names the line.
std::vector<SmokeTask> read_tasks(std::string_view lines, std::string_view name);

// Returns the number after "####" or in \boxed{}, or else the last one. Equal numbers are spelled alike: "$1,200.50" is
// "1200.5".
std::optional<std::string> final_number(std::string_view text);
// Returns what HumanEval's scorer appends to the prompt: the first block of code, or all of the reply.
std::string completion_from(std::string_view reply);

}  // namespace tandem::qualify
