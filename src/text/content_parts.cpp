#include "text/content_parts.h"

#include <openssl/evp.h>

#include "base/read.h"
#include "text/unicode.h"

namespace tandem::text {
namespace {

constexpr std::string_view unsupported_document = "[Unsupported Document]";

std::optional<std::string> decode_base64(std::string_view text) {
    std::string bytes(text.size(), '\0');
    const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                     reinterpret_cast<const unsigned char*>(text.data()), int(text.size()));
    const int padding = int(text.ends_with('=')) + int(text.ends_with("=="));
    if (size < padding) return std::nullopt;
    bytes.resize(size - padding);
    return bytes;
}

// `data` is base64, alone or as a data URL. Clients often send source files as application/octet-stream, so the bytes
// decide what is text.
std::string file_text(const JsonField& data) {
    if (!data.is_string()) return std::string(unsupported_document);
    const std::string_view encoded = data.string();
    const std::string text = decode_text(decode_base64(encoded.substr(encoded.find(',') + 1)).value_or(""));
    const bool is_text = !text.empty() && valid_utf8_bytes(text) == text.size() &&
                         text.find('\0') == std::string::npos && !text.starts_with("%PDF-");
    return is_text ? text : std::string(unsupported_document);
}

}  // namespace

std::optional<std::string> attachment_text(const JsonField& part) {
    const std::string& type = part["type"].string();
    if (type == "image" || type == "image_url" || type == "input_image") return "[Unsupported Image]";
    if (type == "input_audio" || type == "audio_url") return "[Unsupported Audio]";
    if (type == "video_url" || type == "input_video") return "[Unsupported Video]";
    if (type == "file") return file_text(part["file"]["file_data"]);
    if (type == "input_file") return file_text(part["file_data"]);
    if (type != "document" && type != "container_upload") return std::nullopt;
    const JsonField source = part["source"];
    return source["type"].string_or("") == "text" ? source["data"].string() : file_text(source["data"]);
}

std::optional<std::string> reasoning_text(const JsonField& part) {
    const std::string& type = part["type"].string();
    if (type == "redacted_thinking") return "";
    if (type != "thinking" && type != "reasoning") return std::nullopt;
    const JsonField text = part[type].present() ? part[type] : part["text"];
    if (!text.is_array()) return text.string_or("");
    std::string joined;
    for (const JsonField& piece : text.elements()) joined += piece["text"].string_or("");
    return joined;
}

}  // namespace tandem::text
