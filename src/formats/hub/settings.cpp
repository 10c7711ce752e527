#include <algorithm>
#include <cctype>
#include <fstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/format.h"
#include "formats/hub/hub.h"

namespace tandem::hub {
namespace {

std::optional<std::filesystem::path> hub_home() {
    if (auto home = path_variable("HF_HOME")) return home;
    if (const auto caches = user_cache_folder()) return *caches / "huggingface";
    return std::nullopt;
}

std::filesystem::path cache_folder() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
        if (const auto folder = path_variable(name)) return *folder;
    }
    if (const auto home = hub_home()) return *home / "hub";
    refuse("there is no folder for downloads: set HF_HOME");
}

std::string read_token() {
    std::string token = environment_variable("HF_TOKEN").value_or("");
    std::optional<std::filesystem::path> file = path_variable("HF_TOKEN_PATH");
    if (const auto home = hub_home(); !file && home) file = *home / "token";
    if (token.empty() && file) std::ifstream(*file) >> token;
    // A line break in the token would end the HTTP header that carries it.
    std::erase_if(token, [](unsigned char c) { return c <= ' '; });
    return token;
}

bool is_switched_on(const char* variable) {
    std::string value = environment_variable(variable).value_or("");
    for (char& c : value) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

bool is_hub_name(std::string_view name) {
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    return !name.empty() && name.front() != '.' && std::all_of(name.begin(), name.end(), allowed);
}

bool is_revision(std::string_view name) {
    for (size_t slash = name.find('/'); slash != std::string_view::npos; slash = name.find('/')) {
        if (!is_hub_name(name.substr(0, slash))) return false;
        name.remove_prefix(slash + 1);
    }
    return is_hub_name(name);
}

std::string with_plain_slashes(std::string revision) {
    for (const std::string_view escape : {"%2F", "%2f"}) {
        for (size_t at = revision.find(escape); at != std::string::npos; at = revision.find(escape, at))
            revision.replace(at, escape.size(), "/");
    }
    return revision;
}

// Returns the place of the slash between the repository, with its revision, and the file.
size_t slash_before_file(std::string_view name) {
    const size_t slash = name.find('/', name.find('/') + 1);
    const size_t at = name.find('@');
    if (at >= slash) return slash;
    for (const std::string_view refs : {"@refs/pr/", "@refs/convert/", "@refs/heads/", "@refs/tags/"}) {
        if (name.substr(at).starts_with(refs)) return name.find('/', at + refs.size());
    }
    return slash;
}

bool stays_inside(std::string_view file) {
    const std::string steps = fmt::format("/{}/", file);
    for (const std::string_view step : {"//", "/./", "/../"}) {
        if (steps.find(step) != std::string::npos) return false;
    }
    return std::none_of(file.begin(), file.end(), [](unsigned char c) { return c < ' '; });
}

}  // namespace

Settings settings_from_environment() {
    std::string endpoint = environment_variable("HF_ENDPOINT").value_or("https://huggingface.co");
    if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
        refuse("HF_ENDPOINT must start with https:// or http://");
    }
    endpoint.erase(endpoint.find_last_not_of('/') + 1);
    return {endpoint, std::filesystem::absolute(cache_folder()), read_token(), is_switched_on("HF_HUB_OFFLINE"),
            is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")};
}

Address make_address(std::string_view repository, std::string_view file) {
    if (const size_t colon = repository.find(':');
        colon != std::string_view::npos && is_hub_name(repository.substr(colon + 1))) {
        if (!file.empty()) refuse("'{}' names a quantisation, so it takes no file", printable(repository));
        Address address = make_address(repository.substr(0, colon), "");
        address.quant = repository.substr(colon + 1);
        return address;
    }
    const std::string_view name = repository.substr(0, repository.find('@'));
    const std::string revision =
        name.size() < repository.size() ? with_plain_slashes(std::string(repository.substr(name.size() + 1))) : "main";
    const size_t slash = name.find('/');
    if (slash == std::string_view::npos || !is_hub_name(name.substr(0, slash)) ||
        !is_hub_name(name.substr(slash + 1)) || !is_revision(revision)) {
        refuse("a repository is OWNER/NAME or OWNER/NAME@REVISION, not '{}'", printable(repository));
    }
    if (!file.empty() && !stays_inside(file)) refuse("'{}' is not the path of a file in a repository", printable(file));
    return {std::string(name), revision, std::string(file)};
}

std::optional<Address> parse_address(std::string_view name) {
    if (!name.starts_with("hf:")) return std::nullopt;
    const std::string_view rest = name.substr(name.starts_with("hf://") ? 5 : 3);
    const size_t slash = slash_before_file(rest);
    if (slash == std::string_view::npos) return make_address(rest, "");
    return make_address(rest.substr(0, slash), rest.substr(slash + 1));
}

}  // namespace tandem::hub
