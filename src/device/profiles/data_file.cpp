#include "device/profiles/data_file.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/json_file.h"
#include "base/program.h"
#include "base/read.h"
#include "base/sha256.h"

namespace tandem::device {

constexpr uint64_t max_table_bytes = 16 << 20;

std::filesystem::path shipped_folder() {
    std::error_code unknown;
    const std::filesystem::path beside = program_folder() / "profiles";
    return std::filesystem::exists(beside, unknown) ? beside : program_folder().parent_path() / "share/tandem/profiles";
}

std::filesystem::path shipped_tuning_path() { return shipped_folder() / "tuning.json"; }

std::string read_table(const std::filesystem::path& path) { return read_bytes(path, max_table_bytes); }

std::string checksum_of(std::string_view bytes) { return hexadecimal(Sha256().add(bytes).finish()); }

void read_json_file(const std::filesystem::path& path, int version, const std::function<void(const JsonField&)>& read) {
    read_json_object(path, max_table_bytes, [&](const JsonField& root) {
        if (const int64_t found = root["version"].integer(1, INT32_MAX); found != version)
            refuse("its version is {}, and this Tandem reads {}", found, version);
        read(root);
    });
}

void refuse_other_keys(const JsonField& object, std::initializer_list<std::string_view> known) {
    for (const auto& member : object.object().items())
        if (std::ranges::find(known, member.key()) == known.end())
            refuse("there is no setting '{}'", printable(object[member.key()].path()));
}

}  // namespace tandem::device
