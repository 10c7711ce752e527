#include "qualify/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "qualify/plots.h"

namespace tandem::qualify {
namespace {

constexpr std::string_view report_style = R"(
:root { color-scheme: light dark; --page: #fafaf8; --card: #fff; --ink: #1d2327; --soft: #626b73; --line: #dfe2e4;
        --accent: #1f6f8b; --tint: #a9d2df; --good: #1c7c43; --bad: #b3261e }
@media (prefers-color-scheme: dark) {
  :root { --page: #15191c; --card: #1d2226; --ink: #e4e8eb; --soft: #9aa4ac; --line: #333b41; --accent: #7cc4dc;
          --tint: #2b5566; --good: #6fd398; --bad: #f2948d }
}
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1040px; margin: 2rem auto; padding: 0 1rem;
       background: var(--page); color: var(--ink) }
h1 { font-size: 1.6rem; margin: 0 } h2, figcaption { font-size: 1rem; font-weight: 600; margin: 0 0 .5rem }
p { margin: .3rem 0; color: var(--soft) } .passed { color: var(--good) } .failed { color: var(--bad) }
section, figure { background: var(--card); border: 1px solid var(--line); border-radius: 8px; padding: 1rem;
                  margin: 1rem 0 0; overflow-x: auto }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); column-gap: 1rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .3rem .6rem; white-space: nowrap } th { color: var(--soft); font-weight: 500 }
td { border-top: 1px solid var(--line) } tr > :first-child { text-align: left; padding-left: 0 }
svg { display: block; width: 100%; max-width: 560px } text { font-size: 12px; fill: var(--soft) }
rect { fill: var(--tint) } circle { fill: var(--accent) } .grid { stroke: var(--line) }
.mark { stroke: var(--soft); stroke-dasharray: 3 3 } polyline { fill: none; stroke: var(--accent); stroke-width: 2 }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 13px; margin: .5rem 0 0 } summary { cursor: pointer }
)";

std::string html_table(const Table& table) {
    std::string rows;
    for (const auto& row : table.rows) {
        const char* cell = rows.empty() ? "th" : "td";
        rows += "<tr>";
        for (const std::string& text : row) rows += fmt::format("<{0}>{1}</{0}>", cell, escape_html(text));
        rows += "</tr>\n";
    }
    return fmt::format("<section><h2>{}</h2><table>{}</table></section>\n", escape_html(table.title), rows);
}

std::string text_of(const Json& value) { return escape_html(value.get<std::string>()); }

}  // namespace

std::string report_page(const Json& manifest, const Findings& findings) {
    const bool passed = manifest["passed"];
    const std::string title = text_of(manifest["model"]["title"]);
    std::string body = fmt::format(R"(<h1>{}: <span class="{}">{}</span></h1>)", title, passed ? "passed" : "failed",
                                   passed ? "passed" : "failed");
    if (!passed) body += fmt::format(R"(<p class="failed">{}</p>)", text_of(manifest["failure"]));
    const std::string device =
        findings.servers.empty() ? "" : text_of(findings.servers[0]["status"]["device_name"]) + " · ";
    body += fmt::format("<p>{}Tandem {} at {:.12} · {}</p>\n", device, text_of(manifest["build"]["version"]),
                        text_of(manifest["commit"]), text_of(manifest["started"]));
    for (const std::string& note : findings.notes) body += fmt::format("<p>Note: {}.</p>\n", escape_html(note));

    for (const Table& table : findings.tables) {
        body += html_table(table);
        if (&table == findings.tables.data())
            body += fmt::format(R"(<div class="plots">{}</div>)", fmt::join(findings.figures, "\n"));
    }
    const auto words = manifest["command"].get<std::vector<std::string>>();
    body += fmt::format(
        "<section><h2>How it was run</h2><pre>{}</pre><details><summary>manifest.json</summary>"
        "<pre>{}</pre></details></section>\n",
        escape_html(fmt::format("{}", fmt::join(words, " "))), escape_html(indented_json(manifest)));
    return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Qualification of {}</title><style>{}</style></head>
<body>{}</body></html>
)",
                       title, report_style, body);
}

}  // namespace tandem::qualify
