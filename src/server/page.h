// The files of the chat page, which the build embeds.
#pragma once

#include <span>
#include <string_view>

namespace tandem::server {

struct PageFile {
    const char* path;
    std::string_view type, text;
};

std::span<const PageFile> page_files();

}  // namespace tandem::server
