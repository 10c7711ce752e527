#include "cli/text_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <fstream>
#include <iterator>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/format.h"
#include "tandem/text/prompt.h"
#include "tandem/text/tokenizer.h"
#include "text/chat_request.h"
#include "text/json_field.h"

namespace tandem::cli {
namespace {

// No model is loaded here, so nothing else would stop V4's rules from being applied to another model's vocabulary.
text::Tokenizer load_tokenizer(const gguf::Metadata& metadata) {
    const std::optional<std::string_view> architecture = metadata.string("general.architecture");
    if (architecture && architecture != "deepseek4") {
        refuse("the architecture is \"{}\", not DeepSeek V4's \"deepseek4\"", printable(*architecture));
    }
    return text::Tokenizer(metadata);
}

std::string read_request(const std::filesystem::path& path, std::istream& in) {
    if (path == "-") return {std::istreambuf_iterator<char>(in), {}};
    std::ifstream file(path, std::ios::binary);
    if (!file) refuse("{}", std::generic_category().message(errno));
    if (std::filesystem::is_directory(path)) refuse("a folder, not a JSON file");
    return {std::istreambuf_iterator<char>(file), {}};
}

bool is_blank(std::string_view line) {
    constexpr std::string_view byte_order_mark = "\ufeff";
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    return line.find_first_not_of(" \t\r") == std::string_view::npos;
}

std::string ids_json(const std::vector<text::Token>& ids) { return fmt::format("[{}]", fmt::join(ids, ", ")); }

// Flushed, since a script may wait for each answer before it sends the next line.
void print_line(std::ostream& out, std::string_view line) {
    if (!(out << line << '\n').flush()) fail("cannot write the output");
}

}  // namespace

void tokenize_jsonl(const gguf::Metadata& metadata, std::istream& in, std::ostream& out) {
    const text::Tokenizer tokenizer = load_tokenizer(metadata);
    std::string line;
    for (size_t number = 1; std::getline(in, line); ++number) {
        if (is_blank(line)) continue;
        std::string content;
        try {
            content = text::JsonField(text::parse_json(line))["text"].string();
        } catch (const InputError& error) {
            refuse("input line {}: {}", number, error.what());
        }
        print_line(out, ids_json(tokenizer.encode(content, text::AddedTokens::Recognised)));
    }
    if (in.bad()) refuse("cannot read the input");
}

void render_request(const gguf::Metadata& metadata, const RenderOptions& options, std::istream& in, std::ostream& out) {
    const text::Tokenizer tokenizer = load_tokenizer(metadata);
    text::Conversation conversation;
    try {
        conversation = text::read_chat_request(text::parse_json(read_request(options.request, in)));
    } catch (const InputError& error) {
        refuse("{}: {}", options.request == "-" ? "the request" : printable(options.request.string(), 400),
               error.what());
    }
    const text::Checkpoint checkpoint =
        options.checkpoint ? *options.checkpoint : text::detect_checkpoint(metadata, options.model);
    const text::Prompt prompt = text::render_prompt(tokenizer, conversation, checkpoint);
    print_line(out, fmt::format(R"({{"prompt": {}, "ids": {}}})", text::quote_json(prompt.text), ids_json(prompt.ids)));
}

}  // namespace tandem::cli
