#include "formats/hub/hub.h"

#include <algorithm>
#include <span>

#include "base/format.h"
#include "formats/gguf/file_names.h"
#include "formats/hub/blob.h"
#include "formats/hub/cache_folder.h"
#include "formats/safetensors/checkpoint.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

// These files hold the codebooks of the mixed ROCmFPX types, where the model does not embed them.
constexpr std::string_view side_file_suffixes[] = {".p4mix.bin", ".gumix.bin", ".dmix.bin"};

std::vector<std::string> shards_of(const std::string& file) {
    const std::optional<gguf::ShardName> name = gguf::parse_shard_name(file);
    if (!name) return {file};
    std::vector<std::string> shards;
    for (int index = 0; index < name->count; ++index) shards.push_back(name->sibling(index));
    return shards;
}

RemoteFile required_file(Repository& repository, const std::string& revision, const std::string& name) {
    const std::optional<RemoteFile> file = repository.describe(revision, name);
    if (!file) refuse("{} has no file {}", repository.name(), printable(name, 400));
    return *file;
}

std::vector<ListedFile> listed_files(Repository& repository, const Address& address) {
    return repository.list(address.revision).value_or(std::vector<ListedFile>());
}

// Returns the end of a refusal, which is empty if the repository lists no GGUF.
std::string choices_in(const std::vector<ListedFile>& files, const Address& address) {
    const std::vector<ListedFile> ggufs = whole_ggufs(files);
    return ggufs.empty() ? "" : fmt::format("; hf:{}:QUANT takes {}", address.repository, list_choices(ggufs));
}

std::string file_of_quant(Repository& repository, const Address& address) {
    const std::optional<std::vector<ListedFile>> files = repository.list(address.revision);
    if (!files) refuse("HF_ENDPOINT does not list the files of {}; name one as hf:OWNER/NAME/FILE", address.repository);
    const std::vector<ListedFile> found = matching_ggufs(*files, address);
    if (found.empty())
        refuse("{} has no {} {}{}", address.repository, address.is_drafter ? "drafter" : "model", address.quant,
               choices_in(*files, address));
    if (found.size() > 1) {
        std::string names;
        for (const ListedFile& file : std::span(found).first(std::min<size_t>(found.size(), 10)))
            names +=
                fmt::format("{}{} ({})", names.empty() ? "" : ", ", printable(file.name, 400), format_bytes(file.size));
        refuse("{} files of {} match {}; name one as hf:OWNER/NAME/FILE: {}", found.size(), address.repository,
               address.quant, names);
    }
    return make_address(address.repository, found.front().name).file;  // which checks the path
}

// Returns files of one commit. The shards come last, so a snapshot that has them has everything.
std::vector<RemoteFile> files_of_model(Repository& repository, const Address& address) {
    const std::optional<RemoteFile> found = repository.describe(address.revision, address.file);
    if (!found)
        refuse("{} has no file {}{}", address.repository, printable(address.file, 400),
               choices_in(listed_files(repository, address), address));
    const RemoteFile& named = *found;
    const std::vector<std::string> shards = shards_of(address.file);
    std::vector<RemoteFile> files;
    for (const std::string_view suffix : side_file_suffixes) {
        std::optional<RemoteFile> side = repository.describe(named.commit, shards.front() + std::string(suffix));
        if (side) files.push_back(*side);
    }
    for (const std::string& shard : shards)
        files.push_back(shard == named.name ? named : required_file(repository, named.commit, shard));
    return files;
}

// Returns a checkpoint's files other than its weights, all of one commit.
std::vector<RemoteFile> text_files_of(Repository& repository, const Address& address) {
    const std::optional<RemoteFile> config = repository.describe(address.revision, safetensors::config_file);
    if (!config)
        refuse("{} has no {}, so it is no safetensors checkpoint; a GGUF in it is hf:OWNER/NAME/FILE",
               address.repository, safetensors::config_file);
    std::vector<RemoteFile> files;
    for (const char* name : safetensors::text_files) {
        const std::optional<RemoteFile> file =
            name == config->name ? config : repository.describe(config->commit, name);
        if (!file) continue;
        if (file->size > safetensors::max_text_file_bytes)
            refuse("{} of {} is larger than {}", name, address.repository,
                   format_bytes(safetensors::max_text_file_bytes));
        files.push_back(*file);
    }
    return files;
}

// Downloads those of the files that the cache lacks, and links all of them into their snapshot in order.
void download(Repository& repository, const CacheFolder& cache, const std::vector<RemoteFile>& files,
              const Reporter& reporter) {
    std::vector<RemoteFile> missing = files;
    std::erase_if(missing, [&](const RemoteFile& file) { return cache.has(file); });
    if (!missing.empty()) cache.prepare_for(missing);
    uint64_t before = 0, total = 0;
    for (const RemoteFile& file : missing) total += file.size;
    Reporter of_file = reporter;
    of_file.progress = [&](std::string_view activity, uint64_t done, uint64_t) {
        reporter.progress(activity, before + done, total);
    };
    for (const RemoteFile& file : missing) {
        const FileLock lock = cache.lock(file, reporter);
        if (!cache.has(file)) {
            reporter.note(fmt::format("downloading {} ({})", printable(file.name, 400), format_bytes(file.size)));
            download_blob(repository, file, cache.blob(file), of_file);
        }
        before += file.size;
    }
    for (const RemoteFile& file : files) cache.link(file);
}

// `fetch` downloads a snapshot and returns its commit, and may settle the address's file. Offline, the cache must have
// it already.
fs::path pull(const Settings& settings, const Address& address, const Reporter& reporter,
              const std::function<std::string(Repository&, const CacheFolder&)>& fetch) {
    if (settings.offline) {
        if (const std::optional<fs::path> cached = find_cached(settings, address)) return *cached;
        refuse("{}{}{} is not whole in {}, and HF_HUB_OFFLINE forbids a download", address.repository,
               address.is_checkpoint() ? ""
               : address.file.empty()  ? ":"
                                       : "/",
               printable(address.file + address.quant, 400), display_name(settings.cache));
    }
    try {
        Repository repository(settings, address.repository, reporter);
        const CacheFolder cache(settings.cache, address.repository);
        const std::string commit = fetch(repository, cache);
        cache.set_commit(address.revision, commit, reporter);
        return cache.snapshot(commit) / address.file;
    } catch (const NetworkError& error) {
        fail("cannot reach the hub to download {}: {}", address.repository, error.what());
    } catch (const fs::filesystem_error& error) {
        fail("cannot write {}: {}", display_name(error.path1()), error.code().message());
    }
}

}  // namespace

fs::path pull_file(const Settings& settings, const Address& address, const Reporter& reporter) {
    Address settled = address;
    return pull(settings, settled, reporter, [&](Repository& repository, const CacheFolder& cache) {
        if (!address.quant.empty()) settled.file = file_of_quant(repository, address);
        const std::vector<RemoteFile> files = files_of_model(repository, settled);
        download(repository, cache, files, reporter);
        return files.front().commit;
    });
}

fs::path pull_checkpoint(const Settings& settings, const Address& address,
                         const std::function<void(const fs::path&)>& check, const Reporter& reporter) {
    return pull(settings, address, reporter, [&](Repository& repository, const CacheFolder& cache) {
        // A repository of GGUFs often has its checkpoint's config.json too.
        const std::vector<ListedFile> listed = listed_files(repository, address);
        const auto is_weights = [](const ListedFile& file) { return file.name.ends_with(".safetensors"); };
        if (const std::string choices = choices_in(listed, address);
            !choices.empty() && std::ranges::none_of(listed, is_weights))
            refuse("{} has only GGUFs, so it is no safetensors checkpoint; a GGUF in it is hf:OWNER/NAME/FILE{}",
                   address.repository, choices);
        const std::vector<RemoteFile> text_files = text_files_of(repository, address);
        std::string commit = text_files.front().commit;
        download(repository, cache, text_files, {.poll = reporter.poll});  // quietly, so that a refusal stands alone
        check(cache.snapshot(commit));
        std::vector<RemoteFile> weights;
        for (const std::string& name : safetensors::weight_files(cache.snapshot(commit)))
            weights.push_back(required_file(repository, commit, name));
        download(repository, cache, weights, reporter);
        return commit;
    });
}

std::optional<fs::path> find_cached(const Settings& settings, const Address& address) {
    const CacheFolder cache(settings.cache, address.repository);
    const std::optional<std::string> commit = cache.commit_of(address.revision);
    if (!commit) return std::nullopt;
    const fs::path snapshot = cache.snapshot(*commit);
    if (address.is_checkpoint()) return safetensors::is_whole(snapshot) ? std::optional(snapshot) : std::nullopt;
    std::string file = address.file;
    if (file.empty()) {
        std::vector<ListedFile> files;
        std::error_code absent;
        for (const auto& entry : fs::recursive_directory_iterator(snapshot, absent))
            files.push_back({entry.path().lexically_relative(snapshot)});
        const std::vector<ListedFile> found = matching_ggufs(files, address);
        if (found.size() != 1) return std::nullopt;
        file = found.front().name;
    }
    const auto is_cached = [&](const std::string& shard) { return is_present(snapshot / shard); };
    return std::ranges::all_of(shards_of(file), is_cached) ? std::optional(snapshot / file) : std::nullopt;
}

}  // namespace tandem::hub
