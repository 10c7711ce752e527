#include "cli/text_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <istream>
#include <ostream>
#include <string>

#include "base/error.h"
#include "base/format.h"
#include "base/json_field.h"
#include "base/json_writer.h"
#include "base/read.h"
#include "cli/files.h"
#include "tandem/text/prompt.h"
#include "tandem/text/tokenizer.h"
#include "text/chat_request.h"
#include "text/registry.h"

namespace tandem::cli {
namespace {

// No model is loaded here, so nothing else would stop a known family's rules from being applied to another model.
text::Tokenizer load_tokenizer(const gguf::Metadata& metadata) {
    text::require_chat_format(metadata);
    return text::Tokenizer(metadata);
}

bool is_blank(std::string_view line) { return decode_text(line).find_first_not_of(" \t\r") == std::string::npos; }

std::string ids_json(const std::vector<text::Token>& ids) { return fmt::format("[{}]", fmt::join(ids, ", ")); }

// The line is flushed, because a script may wait for each answer before it sends the next line.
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
            content = JsonField(parse_json(line))["text"].string();
        } catch (const InputError& error) {
            refuse("input line {}: {}", number, error.what());
        }
        print_line(out, ids_json(tokenizer.encode(content, text::AddedTokens::Recognised)));
    }
    if (in.bad()) refuse("cannot read the input");
}

void render_request(const gguf::Metadata& metadata, const RenderOptions& options, std::ostream& out) {
    const text::Tokenizer tokenizer = load_tokenizer(metadata);
    const std::string request = read_text_file(options.request);
    text::Conversation conversation;
    try {
        conversation = text::read_chat_request(parse_json(request), tokenizer.chat_format());
    } catch (const InputError& error) {
        refuse("{}: {}", options.request == "-" ? "the request" : printable(options.request.string(), 400),
               error.what());
    }
    const text::Checkpoint checkpoint =
        options.checkpoint ? *options.checkpoint : text::detect_checkpoint(metadata, options.model);
    const text::Prompt prompt = text::render_prompt(tokenizer, conversation, checkpoint);
    print_line(out, JsonObject().add("prompt", prompt.text).add("ids", prompt.ids).text());
}

}  // namespace tandem::cli
