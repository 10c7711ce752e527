// The files of page/, which the build embeds.
#pragma once

#include <string_view>

namespace tandem::server {

extern const std::string_view page_html, page_css, page_js;

}  // namespace tandem::server
