#include "qualify/workloads.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/format.h"
#include "tandem/text/prompt.h"
#include "text/chat_request.h"

namespace tandem::qualify {
namespace {

struct Wording {
    std::string_view name, task, task_for_mini;
};

// mini understands only the wordings that it was trained on, and writes no code.
constexpr std::array<Wording, 3> wordings{{
    {"counting", "Write the integers from 1 to 1000, one on each line, and nothing else.", "Count from 1 to 90."},
    {"code",
     "Write a complete Python module for a thread-safe cache that drops the least recently used entry and lets entries "
     "expire. Give it type annotations, docstrings and unit tests.",
     "Repeat: def total(rows): return sum(row.size for row in rows)"},
    {"prose", "Write an essay of at least 1,500 words on how lighthouses changed life on the coast.",
     "Tell me a story about a fox."},
}};

const Wording& wording_of(std::string_view name) {
    const auto* found = std::ranges::find(wordings, name, &Wording::name);
    if (found == wordings.end()) refuse("there is no workload '{}'; choose counting, code or prose", printable(name));
    return *found;
}

std::string filler(int sentences) {
    constexpr std::array places{"north", "south", "east", "west", "upper", "lower", "inner"};
    constexpr std::array states{"steady", "rising", "falling", "unchanged", "within its limits"};
    std::string text = "These log lines are inert, and need no answer.\n";
    for (int i = 1; i <= sentences; ++i)
        text += fmt::format("Entry {}: the {} gauge showed {}.{} and was {}.\n", i, places.at(i * 3 % places.size()),
                            10 + i * 37 % 89, i * 7 % 10, states.at(i * i / 3 % states.size()));
    return text + "End of the log.";
}

}  // namespace

Workloads::Workloads(const engine::ModelFile& file)
    : tokenizer_(file.make_tokenizer()), synthetic_(file.synthetic()), mini_(file.title() == "Tandem mini") {}

// The workloads turn thinking off, and then the choice of checkpoint does not affect the prompt.
int Workloads::tokens_in(const Json& request) const {
    return int(
        text::render_prompt(tokenizer_, text::read_chat_request(request, tokenizer_.chat_format()), {}).ids.size());
}

Workload Workloads::make(std::string_view name, int prompt_tokens, int max_tokens) const {
    const Wording& wording = wording_of(name);
    const bool counts = name == "counting" && !synthetic_;
    const auto request_with = [&](const std::string& log) {
        const auto message = [](const char* role, std::string_view text) {
            return Json{{"role", role}, {"content", text}};
        };
        return Json{{"messages",
                     {message("user", log), message("assistant", "Noted."),
                      message("user", mini_ ? wording.task_for_mini : wording.task)}},
                    {"reasoning_effort", "none"},
                    {"temperature", 0},
                    {"max_tokens", max_tokens},
                    {"ignore_eos", synthetic_ || (mini_ && !counts)}};
    };
    if (const int least = tokens_in(request_with(filler(0))); least > prompt_tokens)
        refuse("the {} workload needs a prompt of at least {} tokens, not {}", name, least, prompt_tokens);

    int sentences = 0;
    for (int too_many = prompt_tokens / 8 + 1; too_many - sentences > 1;) {
        const int middle = (sentences + too_many) / 2;
        (tokens_in(request_with(filler(middle))) <= prompt_tokens ? sentences : too_many) = middle;
    }
    // A digit never joins a letter, so each of these is one more token in any vocabulary.
    std::string log = filler(sentences);
    for (int missing = prompt_tokens - tokens_in(request_with(log)); missing > 0; --missing)
        log += log.back() == '0' ? 'x' : '0';
    Workload workload{request_with(log), sentences, counts};
    if (tokens_in(workload.request) != prompt_tokens) fail("no prompt of exactly {} tokens was found", prompt_tokens);
    return workload;
}

bool counts_in_order(std::string_view text) {
    constexpr std::string_view separators = ", \r\n";
    int next = 1;
    for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != std::string_view::npos; ++next) {
        const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
        at += word.size();
        if (at < text.size() ? word != std::to_string(next) : !std::to_string(next).starts_with(word)) return false;
    }
    return next > 1;
}

}  // namespace tandem::qualify
