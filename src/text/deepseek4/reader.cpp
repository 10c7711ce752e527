#include "text/deepseek4/reader.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/json.h"
#include "base/json_writer.h"
#include "text/deepseek4/markup.h"

namespace tandem::text::deepseek4 {
namespace {

using EventKind = ReplyEvent::Kind;

// Returns the size of the "<" or "</" that ends `text`, or 0.
size_t bracket_size(std::string_view text) { return text.ends_with("</") ? 2 : text.ends_with('<') ? 1 : 0; }

}  // namespace

Reader::Reader(const Prompt& prompt, const std::vector<Tool>& tools, std::vector<std::string> stops)
    : ReplyReader(std::move(stops)),
      tools_(std::make_shared<const std::vector<Tool>>(tools)),
      reads_calls_(!tools.empty() || prompt.calls_open || !prompt.after_reasoning.empty()),
      place_(prompt.reasoning_open ? Place::Reasoning : Place::Content) {
    if (prompt.calls_open) place_ = Place::Calls;
}

void Reader::control(std::string_view spelling) {
    if (spelling == markup::think_close) end_reasoning();
    if (spelling == markup::dsml_token) begin_tag();
}

void Reader::end_reasoning() {
    if (!reasoning_open()) return;
    end_character();
    if (!reasoning_open()) return;
    end_prose();
    place_ = Place::Content;
}

void Reader::begin_tag() {
    if (!reads_calls_) return;
    end_character();
    if (tag_) {
        const std::string bracket = tag_->substr(tag_->size() - bracket_size(*tag_));
        tag_->resize(tag_->size() - bracket.size());
        end_tag();
        held_ += bracket;
    }
    if (done() || (in_value() && held_.empty())) return;
    tag_closes_ = held_.ends_with("</");
    tag_.emplace();
}

void Reader::finish() {
    end_character();
    if (in_prose()) {
        end_prose();
        end_content();
    } else if (place_ == Place::StringValue && !tag_) {
        release_held();
    }
}

void Reader::read_character(std::string_view character) {
    if (tag_) {
        *tag_ += character;
        if (is_whole_tag(*tag_)) end_tag();
        return;
    }
    if (!extends_held(character)) release_held();
    if (extends_held(character)) {
        held_ += character;
    } else {
        write(character);
    }
}

bool Reader::extends_held(std::string_view character) const {
    if (!reads_calls_) return false;
    if (bracket_size(held_) > 0) return character == "/" && held_.ends_with('<');
    if (character == "<") return true;
    return in_prose() && (character == "\n" || (held_has_tag_ && (character == " " || character == "\r")));
}

void Reader::release_held() {
    held_has_tag_ = false;
    if (!held_.empty()) write(std::exchange(held_, {}));
}

// Tags that nothing followed are the remains of markup, and a lone bracket is text.
void Reader::end_prose() {
    if (tag_ || held_has_tag_) held_.clear();
    tag_.reset();
    release_held();
}

void Reader::write(std::string_view text) {
    switch (place_) {
        case Place::Reasoning: return emit(EventKind::Reasoning, text);
        case Place::Content:
            emit_content(text);
            if (matched_stop()) place_ = Place::Done;
            return;
        case Place::StringValue: {
            const std::string quoted = quote_json(text);
            return emit(EventKind::Arguments, std::string_view(quoted).substr(1, quoted.size() - 2));
        }
        case Place::Calls:
        case Place::JsonValue: unparsed_ += text; return;
        case Place::Done: return;
    }
}

void Reader::end_tag() {
    const std::string text = *std::exchange(tag_, std::nullopt);
    const CallTag tag = read_call_tag(text, std::exchange(tag_closes_, false));
    const bool begins_call = tag.kind == CallTag::Kind::Invoke && !tag.closing && !tag.name.value_or("").empty();
    if (in_prose() && !begins_call) {
        // Only an invoke proves that a call has begun: the model may be writing about the markup.
        held_ += text;
        held_has_tag_ = true;
    } else if (in_value() && !tag.closing && !tag.name) {
        held_ += text;
        release_held();
    } else {
        held_.clear();
        held_has_tag_ = false;
        end_value();
        begins_call ? begin_call(*tag.name) : obey(tag);
    }
}

void Reader::obey(const CallTag& tag) {
    if (tag.kind == CallTag::Kind::Parameter && !tag.closing && tag.name && call_) begin_value(tag);
    if (tag.kind == CallTag::Kind::Invoke) end_call();
    if (tag.kind == CallTag::Kind::Calls && tag.closing) {
        end_call();
        place_ = Place::Done;
    }
}

void Reader::begin_call(const std::string& name) {
    end_content();
    end_call();
    place_ = Place::Calls;
    call_ = name;
    unparsed_.clear();
    emit(EventKind::CallBegin, name);
}

void Reader::end_call() {
    if (!call_) return;
    if (has_parameters_) {
        emit(EventKind::Arguments, "}");
    } else {
        // In place of parameters, the model may have written the arguments as one object.
        const std::optional<Json> loose = try_parse_json(unparsed_);
        emit(EventKind::Arguments, loose && loose->is_object() ? python_json(*loose) : "{}");
    }
    emit_call_end();
    call_.reset();
    has_parameters_ = false;
}

void Reader::begin_value(const CallTag& tag) {
    const bool is_string = tag.is_string ? *tag.is_string : declared_as_string(*tag.name);
    emit(EventKind::Arguments, std::exchange(has_parameters_, true) ? ", " : "{");
    emit(EventKind::Arguments, quote_json(*tag.name) + (is_string ? ": \"" : ": "));
    place_ = is_string ? Place::StringValue : Place::JsonValue;
    unparsed_.clear();
}

// A JSON value is not streamed: only its end shows whether it is JSON, or must be delivered as a string.
void Reader::end_value() {
    if (!in_value()) return;
    if (place_ == Place::StringValue) {
        emit(EventKind::Arguments, "\"");
    } else {
        const std::optional<Json> value = try_parse_json(unparsed_);
        emit(EventKind::Arguments, value ? python_json(*value) : quote_json(unparsed_));
    }
    place_ = Place::Calls;
}

bool Reader::declared_as_string(const std::string& parameter) const {
    for (const Tool& tool : *tools_) {
        if (tool.name != call_ || !tool.parameters) continue;
        const Json schema = try_parse_json(*tool.parameters).value_or(nullptr);
        const Json* type = find_member(find_member(find_member(&schema, "properties"), parameter), "type");
        return type != nullptr && type->is_string() && type->get_ref<const std::string&>() == "string";
    }
    return false;
}

}  // namespace tandem::text::deepseek4
