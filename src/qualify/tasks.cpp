#include "qualify/tasks.h"

#include "base/error.h"
#include "base/json_field.h"
#include "qualify/evidence.h"

namespace tandem::qualify {
namespace {

bool digit_at(std::string_view text, size_t at) { return at < text.size() && text[at] >= '0' && text[at] <= '9'; }

std::vector<std::string> numbers_in(std::string_view text) {
    std::vector<std::string> numbers;
    for (size_t at = 0; at < text.size(); ++at) {
        if (!digit_at(text, at)) continue;
        const size_t sign = at - (at > 0 && text[at - 1] == '$' ? 2 : 1);
        const bool negative = sign < at && text[sign] == '-' && !digit_at(text, sign - 1);
        std::string number;
        for (; digit_at(text, at); ++at) {
            number += text[at];
            const bool groups = text.substr(at + 1).starts_with(',') && digit_at(text, at + 2) &&
                                digit_at(text, at + 3) && digit_at(text, at + 4) && !digit_at(text, at + 5);
            at += size_t(groups);
        }
        number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
        if (text.substr(at).starts_with('.') && digit_at(text, at + 1)) {
            for (number += text[at++]; digit_at(text, at); ++at) number += text[at];
            number.erase(number.find_last_not_of('0') + 1);
            if (number.ends_with('.')) number.pop_back();
        }
        numbers.push_back(negative && number != "0" ? "-" + number : number);
    }
    return numbers;
}

SmokeTask read_task(std::string_view line, std::string id) {
    const Json json = parse_json(line);
    const JsonField task(json);
    if (task["task_id"].present() && task["prompt"].present())
        return {task["task_id"].string(),
                "Complete this Python function. Reply with all of it, in one block of code.\n\n```python\n" +
                    task["prompt"].string() + "\n```",
                std::nullopt};
    const std::string question = task["question"].string();
    const JsonField answer = task["answer"];
    const auto number = final_number(answer.is_number() ? python_json(answer.value()) : answer.string());
    if (!number) answer.refuse_as_not("a text that ends with \"#### NUMBER\"");
    return {std::move(id), question, number};
}

}  // namespace

std::vector<SmokeTask> read_tasks(std::string_view lines, std::string_view name) {
    if (lines.starts_with("\x1f\x8b")) refuse("{} is compressed; unpack it with gunzip", name);
    std::vector<SmokeTask> tasks;
    for (int number = 1; !lines.empty(); ++number) {
        const std::string_view line = lines.substr(0, lines.find_first_of("\r\n"));
        lines.remove_prefix(line.size());
        lines.remove_prefix(lines.starts_with("\r\n") ? 2 : size_t(!lines.empty()));
        try {
            if (line.find_first_not_of(" \t") != std::string_view::npos)
                tasks.push_back(read_task(line, fmt::format("{}:{}", name, number)));
        } catch (const InputError& error) {
            refuse("{}, line {}: {}", name, number, error.what());
        }
    }
    if (tasks.empty()) refuse("{} holds no tasks", name);
    return tasks;
}

std::optional<std::string> final_number(std::string_view text) {
    // Markdown's headings have GSM8K's mark too, so it counts only on the last line.
    const std::string_view trimmed = text.substr(0, text.find_last_not_of(" \r\n") + 1);
    const std::string_view last_line = trimmed.substr(trimmed.rfind('\n') + 1);
    using Place = std::pair<std::string_view, std::string_view>;
    for (const auto& [within, mark] : {Place(last_line, "####"), Place(text, "\\boxed{")}) {
        const size_t at = within.rfind(mark);
        if (at == std::string_view::npos) continue;
        const std::string_view rest = within.substr(at + mark.size());
        if (digit_at(rest, rest.find_first_not_of(" \\$-*"))) return numbers_in(rest).front();
    }
    const std::vector<std::string> numbers = numbers_in(text);
    return numbers.empty() ? std::nullopt : std::optional(numbers.back());
}

// The prompt ends with a docstring, so a whole function after it simply replaces the empty one.
std::string completion_from(std::string_view reply) {
    if (const size_t fence = reply.find("```"); fence != std::string_view::npos) {
        reply.remove_prefix(std::min(reply.find('\n', fence), reply.size()));
        return std::string(reply.substr(0, reply.find("\n```"))) + "\n";
    }
    return "\n" + std::string(reply) + "\n";
}

}  // namespace tandem::qualify
