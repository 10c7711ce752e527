#include "cli/manuals.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/format.h"
#include "models/names.h"
#include "tandem/base/version.h"

namespace tandem::cli {
namespace {

constexpr std::string_view shared_group = "Engine options";

std::string model_names() {
    return fmt::format("{} mini synthetic:tiny synthetic:slice synthetic:full synthetic:granite",
                       fmt::join(models::short_names(), " "));
}

// The values that completion suggests for each option.
const std::map<std::string_view, std::string_view> usual_values{
    {"--device", "auto cpu cuda hip"},
    {"--expert-device", "auto none cpu cuda hip"},
    {"--prefill", "exact sparse dense"},
    {"--placement", "adaptive static"},
    {"--checkpoint", "auto 0731 preview"},
    {"--effort", "none low high max"},
    {"--draft", "none ngram mini synthetic"},
    {"--draft-width", "auto 2 3 4 5 6"},
    {"--workload", "counting code prose"},
    {"--preset", "tiny slice full v41-tiny v41-slice v41-full granite"},
    {"--type", "q8_0 bf16"}};

std::string_view values_of(const OptionHelp& option) {
    for (const std::string& name : option.names)
        if (const auto found = usual_values.find(name); found != usual_values.end()) return found->second;
    return {};
}

bool takes_model(const CommandHelp& command) {
    return std::ranges::any_of(command.options, [](const OptionHelp& option) { return option.names[0] == "MODEL"; });
}

std::string escaped(std::string_view text, const std::map<char, std::string_view>& escapes) {
    std::string out;
    for (const char& c : text) out += escapes.contains(c) ? escapes.at(c) : std::string_view(&c, 1);
    return out;
}

std::string roff(std::string_view text) { return "\\&" + escaped(text, {{'\\', "\\e"}, {'-', "\\-"}}); }

std::string roff_item(const OptionHelp& option) {
    return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(fmt::format("{}", fmt::join(option.names, ", "))),
                       roff(option.value), roff(option.help));
}

std::string bash_script(std::span<const CommandHelp> commands) {
    std::string names, cases, values;
    for (const CommandHelp& command : commands) {
        std::string options;
        for (const OptionHelp& option : command.options)
            if (!option.positional()) options += fmt::format("{} ", fmt::join(option.names, " "));
        names += command.name + " ";
        cases += fmt::format("        {}) options='{}' models='{}' ;;\n", command.name, options,
                             takes_model(command) ? model_names() : "");
    }
    for (const auto& [name, words] : usual_values) values += fmt::format("        {}) words='{}' ;;\n", name, words);
    return fmt::format(R"(_tandem() {{
    local line=${{COMP_LINE:0:COMP_POINT}} options='' models='' words=''
    local current=${{line##* }}
    case ${{COMP_WORDS[1]}} in
{}    esac
    case ${{COMP_WORDS[COMP_CWORD - 1]}} in
{}        -*) ;;
        *) words=$models ;;
    esac
    if [[ $current == -* ]]; then words=$options; fi
    if ((COMP_CWORD == 1)); then words='{}--help --version'; fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
    # Bash replaces only what follows a colon.
    if [[ $current == *:* ]]; then COMPREPLY=("${{COMPREPLY[@]#"${{current%:*}}:"}}"); fi
    if ((COMP_CWORD > 1)) && [[ $current != -* ]]; then
        mapfile -t -O "${{#COMPREPLY[@]}}" COMPREPLY < <(compgen -f -- "$current")
    fi
}}
complete -o filenames -F _tandem tandem
)",
                       cases, values, names);
}

std::string zsh_script(std::span<const CommandHelp> commands) {
    const auto quoted = [](std::string_view text) {
        return escaped(text, {{'\'', "'\\''"}, {'[', "\\["}, {']', "\\]"}, {':', "\\:"}});
    };
    const auto choice = [&](std::string_view words) {
        return words.empty() ? "_files" : fmt::format("{{compadd {}; _files}}", quoted(words));
    };
    std::string summaries, cases;
    for (const CommandHelp& command : commands) {
        summaries += fmt::format("    '{}:{}'\n", command.name, quoted(command.summary));
        cases += fmt::format("    {}) _arguments", command.name);
        for (const OptionHelp& option : command.options) {
            const std::string value =
                option.value.empty() ? "" : fmt::format(":{}:{}", quoted(option.value), choice(values_of(option)));
            for (const std::string& name : option.names)
                cases += option.positional()
                             ? fmt::format(" \\\n        ':{}:{}'", name, choice(name == "MODEL" ? model_names() : ""))
                             : fmt::format(" \\\n        '{}[{}]{}'", name, quoted(option.help), value);
        }
        cases += " ;;\n";
    }
    return fmt::format(R"(#compdef tandem
local -a subcommands=(
{})
if ((CURRENT == 2)); then
    _describe command subcommands
    return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                       summaries, cases);
}

std::string fish_script(std::span<const CommandHelp> commands) {
    const auto quoted = [](std::string_view text) { return escaped(text, {{'\'', "\\'"}, {'\\', "\\\\"}}); };
    std::string script;
    for (const CommandHelp& command : commands) {
        script += fmt::format("complete -c tandem -f -n __fish_use_subcommand -a {} -d '{}'\n", command.name,
                              quoted(command.summary));
        const std::string start = fmt::format("complete -c tandem -n '__fish_seen_subcommand_from {}'", command.name);
        if (takes_model(command)) script += fmt::format("{} -a '{}'\n", start, model_names());
        for (const OptionHelp& option : command.options) {
            if (option.positional()) continue;
            script += start;
            for (const std::string& name : option.names)
                script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
            if (!option.value.empty()) script += fmt::format(" -r -a '{}'", values_of(option));
            script += fmt::format(" -d '{}'\n", quoted(option.help));
        }
    }
    return script;
}

}  // namespace

std::string man_page(std::span<const CommandHelp> commands) {
    std::string sections;
    std::vector<OptionHelp> shared;
    for (const CommandHelp& command : commands) {
        std::string usage = command.name, items;
        bool loads = false;
        for (const OptionHelp& option : command.options) {
            if (option.positional()) usage += " " + option.names.front();
            if (option.names.back() == "--help") continue;
            loads |= option.group == shared_group;
            if (option.group != shared_group) {
                items += roff_item(option);
            } else if (std::ranges::count(shared, option) == 0) {
                shared.push_back(option);
            }
        }
        sections += fmt::format(".SS \"{}\"\n{}.{}\n{}", usage, roff(command.summary),
                                loads ? " It also takes the engine options." : "", items);
    }
    sections += ".SH ENGINE OPTIONS\n";
    for (const OptionHelp& option : shared) sections += roff_item(option);
    return fmt::format(R"(.TH TANDEM 1 "" "tandem {}"
.SH NAME
tandem \- run and serve mixture-of-experts models
.SH SYNOPSIS
.B tandem
.I COMMAND
[\fIOPTIONS\fR]
.SH DESCRIPTION
Tandem runs mixture-of-experts language models on one GPU, a GPU beside system memory, two GPUs or a CPU.
Speculation, batching, caching and expert placement never change a bit of the answer.
Results go to standard output, and progress and logs to standard error.
.SH COMMANDS
{}.SH EXIT STATUS
0 on success, 1 for a failed run or gate, and 2 for bad usage or bad input.
.SH SEE ALSO
The manual in
.IR share/doc/tandem ,
under the prefix of the installation.
)",
                       build_info().version, sections);
}

std::string completion_script(std::string_view shell, std::span<const CommandHelp> commands) {
    if (shell == "bash") return bash_script(commands);
    if (shell == "zsh") return zsh_script(commands);
    if (shell == "fish") return fish_script(commands);
    refuse("there is no completion for '{}'; choose bash, zsh or fish", printable(shell));
}

}  // namespace tandem::cli
