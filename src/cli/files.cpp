#include "cli/files.h"

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "base/error.h"
#include "base/format.h"
#include "base/read.h"

namespace tandem::cli {
namespace {

constexpr size_t max_text_bytes = size_t{64} << 20;  // more than any context holds

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

std::string read_key_file(const std::string& name) {
    constexpr const char* blank = " \t\r\n";
    std::string key = read_text_file(name);
    key.erase(key.find_last_not_of(blank) + 1);
    return key.erase(0, key.find_first_not_of(blank));
}

std::string input_name(const std::string& name) { return name == "-" ? "standard input" : display_name(name); }

std::string read_text_file(const std::string& name) {
    return decode_text(name == "-" ? read_standard_input(max_text_bytes) : read_bytes(name, max_text_bytes));
}

std::vector<text::Token> read_token_file(const std::string& name) {
    constexpr std::string_view separators = " \t\r\n\f\v,;[]";
    const std::string contents = read_text_file(name);
    const std::string_view text = contents;
    std::vector<text::Token> tokens;
    for (size_t at = text.find_first_not_of(separators); at != std::string_view::npos;) {
        const std::string_view word = text.substr(at, text.find_first_of(separators, at) - at);
        const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), tokens.emplace_back());
        if (error != std::errc() || end != word.data() + word.size())
            refuse("{}, line {}: '{}' is not a token id", input_name(name),
                   1 + std::ranges::count(text.substr(0, at), '\n'), printable(word, 40));
        at = text.find_first_not_of(separators, at + word.size());
    }
    if (tokens.empty()) refuse("{} holds no token ids", input_name(name));
    return tokens;
}

OutputFile::OutputFile(const std::string& name) : name_(display_name(name)) {
    if (name.empty()) refuse("the output file's name is empty");
    if (std::error_code absent; !std::filesystem::is_other(name, absent)) {
        file_.emplace(name);
        return;
    }
    stream_.open(name, std::ios::binary);
    if (!stream_) refuse("cannot write {}: {}", name_, last_error());
}

void OutputFile::write(std::span<const std::byte> bytes) {
    if (file_) return file_->append(bytes);
    if (!stream_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).flush())
        fail("cannot write {}: {}", name_, last_error());
}

void OutputFile::finish() { file_ ? file_->commit() : stream_.close(); }

}  // namespace tandem::cli
