#include "qualify/manifest.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/sha256.h"
#include "ops/backends/devices/loader.h"
#include "tandem/base/version.h"

namespace tandem::qualify {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t max_bytes_hashed_by_default = uint64_t{1} << 30;

std::string utc(std::time_t time) {
    std::tm parts{};
    std::array<char, 32> text{};
    std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&time, &parts));
    return text.data();
}

Json describe_file(const fs::path& path, const Settings& settings) {
    const File file(path, O_RDONLY);
    struct stat status {};
    fstat(file.descriptor(), &status);
    Json described{{"path", fs::absolute(path).string()},
                   {"bytes", file.size()},
                   {"modified", utc(status.st_mtime)},
                   {"sha256", nullptr}};
    if (file.size() > max_bytes_hashed_by_default && !settings.hashes_large_files) return described;
    if (file.size() > max_bytes_hashed_by_default) settings.progress("hashing " + file.name());
    Sha256 hash;
    std::vector<std::byte> piece(size_t{1} << 20);
    for (uint64_t at = 0; at < file.size(); at += piece.size()) {
        settings.poll();
        const std::span bytes(piece.data(), std::min<uint64_t>(piece.size(), file.size() - at));
        file.read_at(at, bytes);
        hash.add(bytes);
    }
    described["sha256"] = hexadecimal(hash.finish());
    return described;
}

std::vector<fs::path> programs_of(const fs::path& program) {
    std::vector<fs::path> found{program};
    for (const char* name : {"libtandem_cuda.so", "libtandem_hip.so"})
        if (const auto module = ops::find_gpu_module(name, program.parent_path()))
            found.push_back(module->lexically_normal());
    return found;
}

// Returns the rest of the first line that begins with `start`, or null.
Json line_of(const char* path, std::string_view start = "") {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);)
        if (line.starts_with(start)) return line.substr(start.size());
    return nullptr;
}

}  // namespace

std::string utc_now() { return utc(std::time(nullptr)); }

Json begin_manifest(const engine::ModelFile& file, const Settings& settings) {
    const BuildInfo& build = build_info();
    utsname system{};
    uname(&system);
    Json files = Json::array();
    for (const auto& list : {programs_of(settings.program), settings.inputs})
        for (const fs::path& path : list) files.push_back(describe_file(path, settings));
    return {{"schema_version", schema_version},
            {"passed", false},
            {"started", utc_now()},
            {"command", settings.command_line},
            {"commit", build.commit},
            {"build", {{"version", build.version}, {"compiler", build.compiler}, {"kind", build.kind}}},
            {"model", {{"name", settings.model}, {"title", file.title()}, {"synthetic", file.synthetic()}}},
            {"host",
             {{"system", fmt::format("{} {} {}", system.sysname, system.release, system.machine)},
              {"processor", line_of("/proc/cpuinfo", "model name\t: ")},
              {"threads", std::thread::hardware_concurrency()}}},
            {"driver",
             {{"nvidia", line_of("/proc/driver/nvidia/version")}, {"amdgpu", line_of("/sys/module/amdgpu/version")}}},
            {"files", files}};
}

}  // namespace tandem::qualify
