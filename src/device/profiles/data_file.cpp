#include "device/profiles/data_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/program.h"
#include "base/read.h"
#include "base/sha256.h"
#include "formats/gguf/file.h"

namespace tandem::device {

std::filesystem::path shipped_folder() {
    std::error_code unknown;
    const std::filesystem::path beside = program_folder() / "profiles";
    return std::filesystem::exists(beside, unknown) ? beside : program_folder().parent_path() / "share/tandem/profiles";
}

std::filesystem::path shipped_tuning_path() { return shipped_folder() / "tuning.json"; }

std::string read_table(const std::filesystem::path& path) { return read_bytes(path, uint64_t{16} << 20); }

std::string checksum_of(std::string_view bytes) { return hexadecimal(Sha256().add(bytes).finish()); }

void read_json_file(const std::filesystem::path& path, int version,
                    const std::function<void(const text::JsonField&)>& read) {
    const std::string bytes = read_table(path);
    try {
        const text::Json json = text::parse_json(decode_text(bytes));
        if (!json.is_object()) refuse("it must hold a JSON object");
        const text::JsonField root(json);
        if (const int64_t found = root["version"].integer(1, INT32_MAX); found != version)
            refuse("its version is {}, and this Tandem reads {}", found, version);
        read(root);
    } catch (const ChecksumError& error) {
        throw ChecksumError(fmt::format("{}: {}", gguf::display_name(path), error.what()));
    } catch (const InputError& error) {
        refuse("{}: {}", gguf::display_name(path), error.what());
    }
}

void refuse_other_keys(const text::JsonField& object, std::initializer_list<std::string_view> known) {
    for (const auto& member : object.object().items())
        if (std::ranges::find(known, member.key()) == known.end())
            refuse("there is no setting '{}'", printable(object[member.key()].path()));
}

}  // namespace tandem::device
