#include "base/read.h"

#include <rapidjson/encodedstream.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"

namespace tandem {
namespace {

[[noreturn]] void refuse_unreadable(const std::string& name) {
    refuse("cannot read {}: {}", name, std::generic_category().message(errno));
}

std::string read_stream(std::FILE* stream, const std::string& name, uint64_t max_bytes) {
    std::string bytes;
    std::array<char, 65536> piece{};
    while (const size_t count = std::fread(piece.data(), 1, piece.size(), stream)) {
        if (bytes.size() + count > max_bytes) refuse("{} is larger than {}", name, format_bytes(max_bytes));
        bytes.append(piece.data(), count);
    }
    if (std::ferror(stream) != 0) refuse_unreadable(name);
    return bytes;
}

// RapidJSON's output stream concept.
struct TextSink {
    std::string text;
    void Put(char byte) { text += byte; }
};

}  // namespace

std::string read_bytes(const std::filesystem::path& path, uint64_t max_bytes) {
    const std::string name = display_name(path);
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(std::fopen(path.c_str(), "rbe"), std::fclose);
    if (!stream) refuse_unreadable(name);
    return read_stream(stream.get(), name, max_bytes);
}

std::string read_standard_input(uint64_t max_bytes) { return read_stream(stdin, "standard input", max_bytes); }

std::string decode_text(std::string_view bytes) {
    using namespace rapidjson;
    const std::string padded = std::string(bytes) + "    ";  // the decoder reads up to four bytes ahead
    MemoryStream source(padded.data(), padded.size());
    AutoUTFInputStream<unsigned, MemoryStream> decoder(source);
    if (decoder.GetType() == kUTF8) return std::string(bytes.substr(source.Tell() - 1));
    TextSink sink;
    while (source.Tell() <= bytes.size())
        if (!Transcoder<AutoUTF<unsigned>, UTF8<>>::Transcode(decoder, sink)) sink.text += "\ufffd";
    return std::move(sink.text);
}

}  // namespace tandem
