#include "text/granite/reader.h"

#include <nlohmann/json.hpp>

#include <utility>

#include "base/json.h"
#include "base/json_writer.h"
#include "text/granite/markup.h"

namespace tandem::text::granite {
namespace {

// Returns an empty name if `call` has none.
std::string name_of(const Json& call) {
    const Json* name = find_member(&call, "name");
    return name != nullptr && name->is_string() ? name->get<std::string>() : "";
}

// The arguments may be absent, an object, or a string that holds an object. Returns nothing for any other value.
std::optional<std::string> arguments_of(const Json& call) {
    const Json* arguments = find_member(&call, "arguments");
    if (arguments == nullptr || arguments->is_null()) return "{}";
    const Json value = arguments->is_string()
                           ? try_parse_json(arguments->get_ref<const std::string&>()).value_or(nullptr)
                           : *arguments;
    return value.is_object() ? std::optional(python_json(value)) : std::nullopt;
}

}  // namespace

Reader::Reader(const Prompt& prompt, const std::vector<Tool>& tools, std::vector<std::string> stops)
    : ReplyReader(std::move(stops)),
      reads_calls_(!tools.empty() || prompt.calls_open),
      place_(prompt.calls_open ? Place::List : Place::Content) {}

void Reader::control(std::string_view spelling) {
    if (spelling != markup::call_token || !reads_calls_ || place_ != Place::Content) return;
    end_character();
    release_held();
    place_ = Place::List;
}

void Reader::finish() {
    end_character();
    release_held();
    end_content();
}

void Reader::read_character(std::string_view character) {
    if (place_ == Place::Content) return read_content(character);
    if (place_ == Place::List) return read_list(character);
    read_call(character);
}

// The marker's first character does not recur in it, so a failed match never hides the start of another.
void Reader::read_content(std::string_view character) {
    const auto extends_marker = [&] {
        return reads_calls_ && markup::call_text.substr(held_.size()).starts_with(character);
    };
    if (!extends_marker()) release_held();
    if (!extends_marker()) return emit_content(character);
    held_ += character;
    if (held_ == markup::call_text) place_ = Place::List;
}

void Reader::read_list(std::string_view character) {
    if (character == "{") {
        place_ = Place::Call;
        json_.clear();
        has_nested_ = false;
        read_call(character);
    } else if (has_call_) {
        if (character == "]") place_ = Place::Done;
    } else if (character.find_first_of("[ \t\r\n") == 0) {
        held_ += character;
    } else {
        // The model is writing about the marker.
        release_held();
        place_ = Place::Content;
        read_content(character);
    }
}

void Reader::read_call(std::string_view character) {
    if (!has_call_) held_ += character;
    const std::string json = follow_json(character);
    json_ += json;
    if (place_ == Place::Arguments) {
        emit(ReplyEvent::Kind::Arguments, json);
        if (depth_ == 1) end_arguments();
    } else if (depth_ == 0) {
        end_call();
    } else if (character == "{" && depth_ > 1 && !in_string_ && !std::exchange(has_nested_, true)) {
        stream_if_named();
    }
}

// Tracks strings and brackets, and returns the character as JSON needs it: a raw line break or other control
// character inside a string is escaped.
std::string Reader::follow_json(std::string_view character) {
    const char byte = character.front();
    if (!in_string_) {
        in_string_ = byte == '"';
        depth_ += int(byte == '{' || byte == '[') - int(byte == '}' || byte == ']');
    } else if (!std::exchange(escaped_, false)) {
        in_string_ = byte != '"';
        escaped_ = byte == '\\';
        if (static_cast<uint8_t>(byte) < ' ') {
            const std::string quoted = quote_json(character);
            return quoted.substr(1, quoted.size() - 2);
        }
    }
    return std::string(character);
}

// The call's first nested object has just opened. Closing both shows whether it is the arguments of a named call.
void Reader::stream_if_named() {
    const Json call = try_parse_json(json_ + "}}").value_or(nullptr);
    const Json* arguments = find_member(&call, "arguments");
    if (name_of(call).empty() || arguments == nullptr || !arguments->is_object()) return;
    begin_call(name_of(call));
    json_ = "{";
    emit(ReplyEvent::Kind::Arguments, json_);
    place_ = Place::Arguments;
}

// Streamed arguments cannot be taken back. If they are not JSON, the call is left open like one that was cut off.
void Reader::end_arguments() {
    const bool is_json = try_parse_json(json_).has_value();
    if (is_json) emit_call_end();
    place_ = is_json ? Place::CallRest : Place::Done;
}

void Reader::end_call() {
    if (std::exchange(place_, Place::List) == Place::CallRest) return;
    const Json call = try_parse_json(json_).value_or(nullptr);
    const std::optional<std::string> arguments = arguments_of(call);
    if (!name_of(call).empty() && arguments) {
        begin_call(name_of(call));
        emit(ReplyEvent::Kind::Arguments, *arguments);
        emit_call_end();
    } else if (!has_call_) {
        release_held();
        place_ = Place::Content;
    }
}

void Reader::begin_call(const std::string& name) {
    held_.clear();
    has_call_ = true;
    end_content();
    emit(ReplyEvent::Kind::CallBegin, name);
}

void Reader::release_held() { emit_content(std::exchange(held_, {})); }

}  // namespace tandem::text::granite
