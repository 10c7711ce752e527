// `tandem connect`
#include <nlohmann/json.hpp>

#include <climits>

#include "base/format.h"
#include "base/http.h"
#include "base/json_field.h"
#include "base/json_writer.h"
#include "cli/client_settings.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/terminal.h"

namespace tandem::cli {
namespace {

constexpr size_t max_status_bytes = size_t{4} << 20;

std::string base_url(const ConnectArguments& arguments) {
    const bool is_ipv6 = arguments.host.find(':') != std::string::npos;
    std::string url = arguments.url.value_or(
        fmt::format("http://{}:{}", is_ipv6 ? "[" + arguments.host + "]" : arguments.host, arguments.port));
    if (!url.starts_with("http://") && !url.starts_with("https://"))
        refuse("--url must start with http:// or https://");
    url.erase(url.find_last_not_of('/') + 1);
    if (url.ends_with("/v1")) url.resize(url.size() - 3);
    return url;
}

ServerFacts ask_server(const ConnectArguments& arguments) {
    const std::string url = base_url(arguments);
    const std::optional<std::string> key =
        arguments.api_key_file ? read_key_file(*arguments.api_key_file) : arguments.api_key;
    HttpRequest request{
        .method = HttpRequest::Method::Get, .url = url + "/status", .longest_silence = 10, .uses_proxy = false};
    if (key) request.headers.push_back("Authorization: Bearer " + *key);
    std::string body;
    long status = 0;
    try {
        status = HttpClient()
                     .send(request,
                           [&](const HttpResponse&, std::string_view bytes) {
                               if (body.size() < max_status_bytes) body += bytes;
                           })
                     .status;
    } catch (const NetworkError& error) {
        fail("no server answers at {} ({}); start `tandem serve`, or give --port or --url", printable(url),
             error.what());
    }
    if (status == 401)
        refuse("the server at {} {}", printable(url), key ? "has another key" : "needs its key; give --api-key-file");
    try {
        const Json json = parse_json(body);
        const JsonField facts(json);
        return {url, facts["model"].string(), int(facts["context"].integer(1, INT_MAX)),
                !facts["can_think"].present() || facts["can_think"].boolean(), key.has_value()};
    } catch (const InputError&) {
        fail("the server at {} is not Tandem: /status gives status {} and no model", printable(url), status);
    }
}

// Without files, the text is a script for the shell's `eval`.
std::string settings_text(const ClientSettings& settings) {
    std::string text;
    for (const std::string& note : settings.notes) text += fmt::format("# {}\n", note);
    for (const auto& [name, word] : settings.environment) text += fmt::format("export {}={}\n", name, word);
    for (const auto& [name, content] : settings.files)
        text += fmt::format("{}# In {}:\n{}{}", text.empty() ? "" : "\n", name, content,
                            content.ends_with('\n') ? "" : "\n");
    return text + fmt::format("\n# Then run: {}\n", settings.command);
}

}  // namespace

void connect_client(const ConnectArguments& arguments) {
    const MakeSettings make = settings_maker(arguments.client);
    const ServerFacts server = ask_server(arguments);
    ClientSettings settings = make(server);
    if (server.needs_key) settings.notes.emplace_back("Set TANDEM_API_KEY to the server's key first.");
    if (server.context < 32768)
        settings.notes.push_back(fmt::format("A context of {} is small for an agent; see --max-ctx.", server.context));
    if (!arguments.json) return print(settings_text(settings));
    JsonObject files;
    for (const auto& [name, content] : settings.files) files.add(name, content);
    const std::string script = settings_text({.environment = settings.environment, .command = settings.command});
    print(JsonObject()
              .add("notes", settings.notes)
              .add("script", script)
              .add("files", files)
              .add("command", settings.command)
              .text() +
          "\n");
}

}  // namespace tandem::cli
