#include "server/choices_writer.h"

#include "text/unicode.h"

namespace tandem::server {
namespace {

const char* finish_reason(Finish finish) {
    return finish == Finish::Length ? "length" : finish == Finish::Calls ? "tool_calls" : "stop";
}

JsonObject choices_usage(const Usage& usage) {
    return JsonObject()
        .add("prompt_tokens", usage.prompt)
        .add("completion_tokens", usage.engine.generated)
        .add("total_tokens", usage.prompt + usage.engine.generated)
        .add("prompt_tokens_details", JsonObject().add("cached_tokens", usage.engine.cached))
        .add("completion_tokens_details", JsonObject().add("reasoning_tokens", usage.reasoning));
}

}  // namespace

ChoicesWriter::ChoicesWriter(const Names& names, const JsonField& root, const ServedModel& model, size_t choices)
    : ReplyWriter(names.id_prefix, flag_of(root["stream"])),
      names_(names),
      model_(model),
      includes_usage_(flag_of(root["stream_options"]["include_usage"])),
      choices_(choices) {}

JsonObject ChoicesWriter::envelope(const std::vector<JsonObject>& choices) const {
    return JsonObject()
        .add("id", id())
        .add("object", streams() ? names_.chunk_object : names_.object)
        .add("created", created_)
        .add("model", model_.id)
        .add("choices", choices);
}

void ChoicesWriter::emit_choice(int index, JsonObject choice) {
    if (streams()) emit("", envelope({choice.add("index", index).add("finish_reason", std::nullopt)}));
}

void ChoicesWriter::end(const Ending& ending) {
    JsonObject& choice = choices_[ending.choice] = last_of(ending.choice);
    choice.add("index", ending.choice).add("finish_reason", finish_reason(ending.finish));
    if (ending.tokens) choice.add("tokens", *ending.tokens);
    if (!streams()) return;
    JsonObject chunk = envelope({choice});
    // A stream has its timings in its last chunk.
    emit("", includes_usage_ ? chunk : chunk.add("timings", timings_json(ending.usage)));
}

void ChoicesWriter::close(const Usage& total) {
    JsonObject last = envelope(streams() ? std::vector<JsonObject>() : std::move(choices_));
    last.add("usage", choices_usage(total)).add("timings", timings_json(total));
    if (includes_usage_) emit("", last);
    emit_raw(streams() ? "data: [DONE]\n\n" : last.text());
}

std::string token_label(const text::Tokenizer& tokenizer, Token token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (text::valid_utf8_bytes(bytes) == bytes.size()) return std::string(bytes);
    std::string label = "bytes:";
    for (const char byte : bytes) label += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
    return label;
}

}  // namespace tandem::server
