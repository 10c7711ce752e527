#include "cli/line_reader.h"

#include <langinfo.h>

#include <clocale>
#include <iostream>

#include "base/error.h"
#include "base/read.h"
#include "cli/terminal.h"

namespace tandem::cli {
namespace {

const char* first_prompt(EditLine* /*editor*/) { return "> "; }
const char* later_prompt(EditLine* /*editor*/) { return "  "; }

std::string without_line_end(std::string line) {
    line.erase(line.find_last_not_of("\r\n") + 1);
    return line;
}

std::optional<std::string> read_plain_line() {
    std::string line;
    if (!std::getline(std::cin, line)) return std::nullopt;
    return without_line_end(decode_text(line));
}

// The editor drops what the locale cannot decode, and the model reads UTF-8.
void use_utf8() {
    std::setlocale(LC_CTYPE, "");
    if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

}  // namespace

LineReader::LineReader() {
    if (!is_terminal(stdin) || !is_terminal(stderr)) return;
    use_utf8();
    history_.reset(history_init());
    editor_.reset(el_init("tandem", stdin, stderr, stderr));
    if (!history_ || !editor_) fail("cannot start the line editor");
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, 1000);
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_SIGNAL, 1);  // gives the terminal back as it was, whatever ends or suspends the program
    el_set(editor_.get(), EL_HIST, history, history_.get());
}

std::optional<std::string> LineReader::next() {
    for (;;) {
        std::optional<std::string> line = interactive() ? edit_message() : read_plain_line();
        if (!line || line->find_first_not_of(" \t\n") != std::string::npos) return line;
    }
}

std::optional<std::string> LineReader::edit_message() {
    const Interruption interruption;
    std::string message;
    for (;;) {
        el_set(editor_.get(), EL_PROMPT, message.empty() ? first_prompt : later_prompt);
        int count = 0;
        const char* typed = el_gets(editor_.get(), &count);
        if (typed == nullptr || interruption.requested()) {
            print_aside("\n");
            return interruption.requested() ? std::optional<std::string>("") : std::nullopt;
        }
        const std::string line = without_line_end(typed);
        HistEvent event;
        if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
        message += line;
        if (!message.ends_with('\\')) return message;
        message.back() = '\n';
    }
}

}  // namespace tandem::cli
