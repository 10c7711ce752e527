#include "text/call_repair.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/json_writer.h"
#include "text/argument_types.h"

namespace tandem::text {
namespace {

bool is_wrapper(const std::string& key, ArgumentTypes& types) {
    return (key == "arguments" || key == "input") && types.lacks(key);
}

}  // namespace

std::vector<ReplyEvent> CallRepair::filter(std::vector<ReplyEvent> events, bool is_last) {
    using Kind = ReplyEvent::Kind;
    std::vector<ReplyEvent> out;
    const auto add_arguments = [&](const std::string& text) {
        if (text.empty()) return;
        if (out.empty() || out.back().kind != Kind::Arguments) out.push_back({Kind::Arguments});
        out.back().text += text;
    };
    for (ReplyEvent& event : events) {
        if (event.kind == Kind::Arguments && schema_) {
            std::string text;
            for (const char byte : event.text) read(byte, text);
            add_arguments(text);
            continue;
        }
        add_arguments(std::exchange(held_, {}));
        if (event.kind == Kind::CallBegin) begin_call(event.text);
        out.push_back(std::move(event));
    }
    if (is_last) add_arguments(std::exchange(held_, {}));
    return out;
}

void CallRepair::begin_call(const std::string& name) {
    const auto tool = std::ranges::find(*tools_, name, &Tool::name);
    const std::optional<Json> schema =
        tool != tools_->end() && tool->parameters ? try_parse_json(*tool->parameters) : std::nullopt;
    schema_ = schema ? std::make_shared<const Json>(*schema) : nullptr;
    place_ = Place::Outside;
    depth_ = members_ = 0;
    in_string_ = escaped_ = false;
}

void CallRepair::read(char byte, std::string& out) {
    const bool is_syntax = !in_string_;
    if (is_syntax) {
        in_string_ = byte == '"';
        depth_ += int(byte == '{' || byte == '[') - int(byte == '}' || byte == ']');
    } else if (!std::exchange(escaped_, false)) {
        in_string_ = byte != '"';
        escaped_ = byte == '\\';
    }
    const bool opens_member = is_syntax && depth_ == 1 && (byte == ',' || place_ == Place::Outside);
    if (opens_member || depth_ == 0) {
        out += place_ == Place::HeldValue ? repaired_member(members_ == 1 && depth_ == 0) : held_;
        out += byte;
        held_.clear();
        value_start_ = 0;
        members_ += int(opens_member);
        place_ = opens_member ? Place::BeforeValue : Place::Outside;
    } else if (place_ == Place::PassingValue) {
        out += byte;
    } else {
        held_ += byte;
        if (place_ != Place::BeforeValue || !is_syntax) return;
        if (value_start_ == 0 && byte == ':') {
            value_start_ = held_.size();
        } else if (value_start_ > 0 && std::string_view(" \t\r\n").find(byte) == std::string_view::npos) {
            begin_value(byte, out);
        }
    }
}

void CallRepair::begin_value(char byte, std::string& out) {
    const Json key = try_parse_json(std::string_view(held_).substr(0, value_start_ - 1)).value_or(nullptr);
    key_ = key.is_string() ? key.get<std::string>() : "";
    value_start_ = held_.size() - 1;
    ArgumentTypes types(*schema_);
    const bool passes = byte == '"' && types.allows_string(key_) && !(members_ == 1 && is_wrapper(key_, types));
    place_ = passes ? Place::PassingValue : Place::HeldValue;
    if (passes) out += std::exchange(held_, {});
}

std::string CallRepair::repaired_member(bool is_lone) const {
    const std::optional<Json> written = try_parse_json(std::string_view(held_).substr(value_start_));
    if (!written) return held_;
    ArgumentTypes types(*schema_);
    if (is_lone && is_wrapper(key_, types)) {
        Json inner =
            written->is_string() ? try_parse_json(written->get_ref<const std::string&>()).value_or(nullptr) : *written;
        if (inner.is_object()) {
            for (auto member = inner.begin(); member != inner.end(); ++member) types.repair(member.key(), *member);
            const std::string text = python_json(inner);
            return text.substr(1, text.size() - 2);
        }
    }
    Json value = *written;
    types.repair(key_, value);
    return value == *written ? held_ : held_.substr(0, value_start_) + python_json(value);
}

}  // namespace tandem::text
