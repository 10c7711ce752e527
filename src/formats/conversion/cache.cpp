#include "formats/conversion/cache.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "base/sha256.h"
#include "base/watched_file.h"
#include "formats/safetensors/checkpoint.h"

namespace tandem::conversion {
namespace {

namespace fs = std::filesystem;

std::string short_hash(std::string_view text) { return hexadecimal(Sha256().add(text).finish()).substr(0, 16); }

std::string version_prefix() { return fmt::format("v{}-", converter_version); }

// Hashing gigabytes of weights at every start would take longer than loading them.
std::string stamp_of(const fs::path& checkpoint) {
    std::string listing;
    for (const fs::path& file : safetensors::files_of(checkpoint)) {
        std::error_code absent;  // the conversion reports a missing file
        listing += file.filename().string() + (fs::is_regular_file(file, absent) ? WatchedFile(file).stamp() : "");
    }
    return short_hash(listing);
}

void remove_files(const std::vector<fs::path>& files) {
    std::error_code ignored;  // a file that stays only takes up space
    for (const fs::path& file : files) fs::remove(file, ignored);
}

}  // namespace

Cache::Cache(std::string title, std::string_view source) : title_(std::move(title)) {
    const std::optional<fs::path> caches = user_cache_folder();
    if (!caches) refuse("there is no folder for converted models: set XDG_CACHE_HOME");
    folder_ = fs::absolute(*caches) / "tandem/converted" / (title_.substr(0, 100) + "-" + short_hash(source));
}

fs::path Cache::converted(const fs::path& folder, MakeRecipe make_recipe, const Reporter& reporter) const {
    fs::path path = folder_ / (version_prefix() + stamp_of(folder) + ".gguf");
    if (is_present(path)) return path;

    const gguf::Container model = Conversion(folder, make_recipe).container(title_, gguf::TensorType::Q8_0);
    const FileLock lock(folder_ / "lock", [&](bool first_time) {
        if (first_time) reporter.note(fmt::format("waiting for another conversion of {}", printable(title_)));
        reporter.poll();
    });
    if (is_present(path)) return path;
    remove_files(files_ending(".partial"));
    const std::vector<fs::path> older = files_ending(".gguf");
    const uint64_t bytes = write(model, path, reporter);
    remove_files(older);
    reporter.note(fmt::format("converted {} to Q8_0, which takes {} in {}", printable(title_), format_bytes(bytes),
                              display_name(folder_.parent_path())));
    return path;
}

std::optional<fs::path> Cache::latest() const {
    for (const fs::path& file : files_ending(".gguf"))
        if (file.filename().string().starts_with(version_prefix())) return file;
    return std::nullopt;
}

std::vector<fs::path> Cache::files_ending(std::string_view extension) const {
    std::vector<fs::path> files;
    std::error_code absent;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder_, absent))
        if (entry.path().extension() == extension) files.push_back(entry.path());
    return files;
}

}  // namespace tandem::conversion
