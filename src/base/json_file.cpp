#include "base/json_file.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/read.h"

namespace tandem {

void read_json_object(const std::filesystem::path& path, uint64_t max_bytes,
                      const std::function<void(const JsonField&)>& read) {
    const std::string text = read_text(path, max_bytes);
    try {
        const Json json = parse_json(text);
        if (!json.is_object()) refuse("it must hold a JSON object");
        read(JsonField(json));
    } catch (const ChecksumError& error) {
        throw ChecksumError(fmt::format("{}: {}", display_name(path), error.what()));
    } catch (const InputError& error) {
        refuse("{}: {}", display_name(path), error.what());
    }
}

}  // namespace tandem
