#include "cli/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "formats/gguf/file.h"

namespace tandem::cli {
namespace {

namespace fs = std::filesystem;
using gguf::display_name;

constexpr size_t max_text_bytes = size_t{64} << 20;

std::string last_error() { return std::generic_category().message(errno); }
std::string input_name(const std::string& name) { return name == "-" ? "standard input" : display_name(name); }

void close_input(std::FILE* file) {
    if (file != stdin) std::fclose(file);
}

}  // namespace

std::string read_text_file(const std::string& name) {
    const std::unique_ptr<std::FILE, void (*)(std::FILE*)> file(name == "-" ? stdin : std::fopen(name.c_str(), "rb"),
                                                                close_input);
    if (!file) refuse("cannot open {}: {}", input_name(name), last_error());
    std::string text;
    std::array<char, 65536> piece{};
    while (const size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
        if (text.size() + count > max_text_bytes)
            refuse("{} is larger than {}, which no context holds", input_name(name), format_bytes(max_text_bytes));
        text.append(piece.data(), count);
    }
    if (std::ferror(file.get()) != 0) refuse("cannot read {}: {}", input_name(name), last_error());
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        refuse("{} is UTF-16; save it as UTF-8", input_name(name));
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    return text;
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

OutputFile::OutputFile(const std::string& name) : path_(name) {
    if (name.empty()) refuse("the output file's name is empty");
    std::error_code unknown;
    const fs::file_status status = fs::status(path_, unknown);
    if (fs::is_regular_file(status)) path_ = fs::canonical(path_);  // a link stays a link
    if (fs::is_regular_file(status) || !fs::exists(status)) partial_ = path_.string() + ".partial";
    file_ = std::fopen((partial_.empty() ? path_ : partial_).c_str(), "wb");
    if (file_ == nullptr) refuse("cannot write {}: {}", display_name(name), last_error());
}

OutputFile::~OutputFile() {
    if (file_ != nullptr) std::fclose(file_);
    if (!partial_.empty()) std::remove(partial_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size())
        fail("cannot write {}: {}", display_name(path_), last_error());
}

void OutputFile::finish() {
    if (std::fclose(std::exchange(file_, nullptr)) != 0 ||
        (!partial_.empty() && std::rename(partial_.c_str(), path_.c_str()) != 0))
        fail("cannot write {}: {}", display_name(path_), last_error());
    partial_.clear();
}

}  // namespace tandem::cli
