// Renders a run's report as one self-contained HTML page.
#pragma once

#include "qualify/evidence.h"

namespace tandem::qualify {

std::string report_page(const Json& manifest, const Findings& findings);

}  // namespace tandem::qualify
