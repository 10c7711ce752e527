#include "formats/hub/hub.h"

#include "base/format.h"
#include "formats/gguf/file_names.h"
#include "formats/hub/blob.h"
#include "formats/hub/cache_folder.h"

namespace tandem::hub {
namespace {

// The codebooks of the mixed ROCmFPX types, where the model does not embed them.
constexpr std::string_view side_file_suffixes[] = {".p4mix.bin", ".gumix.bin", ".dmix.bin"};

std::vector<std::string> shards_of(const std::string& file) {
    const std::optional<gguf::ShardName> name = gguf::parse_shard_name(file);
    if (!name) return {file};
    std::vector<std::string> shards;
    for (int index = 0; index < name->count; ++index) shards.push_back(name->sibling(index));
    return shards;
}

std::optional<std::filesystem::path> find_cached(const CacheFolder& cache, const Address& address) {
    const std::optional<std::string> commit = cache.commit_of(address.revision);
    if (!commit) return std::nullopt;
    for (const std::string& shard : shards_of(address.file)) {
        if (std::error_code absent; !std::filesystem::exists(cache.snapshot(*commit) / shard, absent))
            return std::nullopt;
    }
    return cache.snapshot(*commit) / address.file;
}

// All of one commit. The shards come last, so a snapshot that has them has everything.
std::vector<RemoteFile> files_of_model(Repository& repository, const Address& address) {
    const auto required = [&](const std::string& revision, const std::string& name) {
        const std::optional<RemoteFile> file = repository.describe(revision, name);
        if (!file) refuse("{} has no file {}", address.repository, printable(name, 400));
        return *file;
    };
    const RemoteFile named = required(address.revision, address.file);
    const std::vector<std::string> shards = shards_of(address.file);
    std::vector<RemoteFile> files;
    for (const std::string_view suffix : side_file_suffixes) {
        std::optional<RemoteFile> side = repository.describe(named.commit, shards.front() + std::string(suffix));
        if (side) files.push_back(*side);
    }
    for (const std::string& shard : shards)
        files.push_back(shard == named.name ? named : required(named.commit, shard));
    for (RemoteFile& file : files) file.commit = named.commit;
    return files;
}

void download_missing(Repository& repository, const CacheFolder& cache, std::vector<RemoteFile> files,
                      const Reporter& reporter) {
    std::erase_if(files, [&](const RemoteFile& file) { return cache.has(file); });
    if (files.empty()) return;
    cache.prepare_for(files);
    uint64_t total = 0;
    for (const RemoteFile& file : files) total += file.size;
    uint64_t before = 0;
    const Reporter of_file{reporter.note, [&](uint64_t done, uint64_t) { reporter.progress(before + done, total); }};
    for (const RemoteFile& file : files) {
        const std::unique_ptr<gguf::File> lock = cache.lock(file, reporter);
        if (!cache.has(file)) {
            reporter.note(fmt::format("downloading {} ({})", printable(file.name, 400), format_bytes(file.size)));
            download_blob(repository, file, cache.blob(file), of_file);
        }
        before += file.size;
    }
}

std::filesystem::path fetch(const Settings& settings, const CacheFolder& cache, const Address& address,
                            const Reporter& reporter) {
    if (settings.offline) {
        refuse("{}/{} is not whole in {}, and HF_HUB_OFFLINE forbids a download", address.repository,
               printable(address.file, 400), gguf::display_name(settings.cache));
    }
    try {
        Repository repository(settings, address.repository);
        const std::vector<RemoteFile> files = files_of_model(repository, address);
        download_missing(repository, cache, files, reporter);
        for (const RemoteFile& file : files) cache.link(file);
        cache.set_commit(address.revision, files.front().commit);
        return cache.snapshot(files.front().commit) / address.file;
    } catch (const NetworkError& error) {
        fail("cannot reach the hub: {}", error.what());
    } catch (const std::filesystem::filesystem_error& error) {
        fail("cannot write {}: {}", gguf::display_name(error.path1()), error.code().message());
    }
}

}  // namespace

std::filesystem::path pull(const Settings& settings, const Address& address, const Reporter& reporter) {
    if (settings.offline) return locate(settings, address, reporter);
    return fetch(settings, CacheFolder(settings.cache, address.repository), address, reporter);
}

std::filesystem::path locate(const Settings& settings, const Address& address, const Reporter& reporter) {
    const CacheFolder cache(settings.cache, address.repository);
    const std::optional<std::filesystem::path> cached = find_cached(cache, address);
    return cached ? *cached : fetch(settings, cache, address, reporter);
}

}  // namespace tandem::hub
