// The output folder, and the tables that go both to the terminal and into the report.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>

#include "base/atomic_file.h"
#include "base/json_writer.h"

namespace tandem::qualify {

constexpr int schema_version = 1;

void write_json(const std::filesystem::path& path, const Json& json);
double rounded(double value, int decimals);

struct Table {
    std::string title;
    std::vector<std::vector<std::string>> rows;  // the first is the heading

    [[nodiscard]] std::string text() const;
};

// What a run has found, for its manifest and its report.
struct Findings {
    Json servers = Json::array();  // each server's arguments and /status
    std::vector<std::string> notes;
    std::vector<Table> tables;
    std::vector<std::string> figures;  // as HTML
    Json gates = Json::object();
};

}  // namespace tandem::qualify
