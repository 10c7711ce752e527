#include "base/json_writer.h"

#include <nlohmann/json.hpp>

namespace tandem {
namespace {

// fmt, like Python, writes the shortest digits, with an exponent below 1e-4 and from 1e16.
std::string python_float(double value) {
    if (!std::isfinite(value)) return "null";
    const std::string text = fmt::format("{}", value);
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// `margin` is a line break and the value's indentation, or empty for output on one line.
void append_json(const Json& value, const std::string& margin, std::string& out) {
    if (value.is_structured() && !value.empty()) {
        const std::string inner = margin.empty() ? "" : margin + "  ";
        out += value.is_object() ? '{' : '[';
        for (auto member = value.begin(); member != value.end(); ++member) {
            if (member != value.begin()) out += margin.empty() ? ", " : ",";
            out += inner;
            if (value.is_object()) out.append(quote_json(member.key())).append(": ");
            append_json(*member, inner, out);
        }
        out.append(margin) += value.is_object() ? '}' : ']';
    } else if (value.is_string()) {
        out += quote_json(value.get_ref<const std::string&>());
    } else if (value.is_binary()) {  // the digits of a long integer, as parse_json keeps them
        out.append(value.get_binary().begin(), value.get_binary().end());
    } else {
        out += value.is_number_float() ? python_float(value.get<double>()) : value.dump();
    }
}

}  // namespace

std::string quote_json(std::string_view text) {
    return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string python_json(const Json& value) {
    std::string out;
    append_json(value, "", out);
    return out;
}

std::string indented_json(const Json& value) {
    std::string out;
    append_json(value, "\n", out);
    return out;
}

}  // namespace tandem
